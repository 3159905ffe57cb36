package mysqltest

import (
	"slices"
	"strings"
	"sync"
)

// An Action is what a [Fault] does to a command.
type Action int

const (
	// DropBefore loses the connection with the command under way: the server
	// never sees it, and the client cannot know that.
	DropBefore Action = iota
	// DropAfter loses the connection once the server has run the command.
	DropAfter
	// FailSend loses the connection with nothing sent, which the MySQL driver
	// reports as driver.ErrBadConn.
	FailSend
	// StallBefore keeps the command from the server until [Trap.Release].
	StallBefore
	// StallAfter keeps the server's reply from the client until [Trap.Release].
	StallAfter
)

// A Fault strikes once, at the Nth command that it matches.
type Fault struct {
	Action Action
	// Match is a part of a statement that is run, as text or prepared.
	// If it is empty, every round trip matches, also a prepare or a ping.
	Match  string
	Server *Server // nil for any
	Nth    int     // counted over all connections; 0 means 1
}

// A Trap is a Fault that has been set.
type Trap struct {
	fault    Fault
	matched  int
	struck   chan struct{}
	released chan struct{}
	release  func()
}

// Inject sets a fault for commands sent from now on.
func (n *Network) Inject(f Fault) *Trap {
	trap := &Trap{fault: f, struck: make(chan struct{}), released: make(chan struct{})}
	trap.release = sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.traps = slices.DeleteFunc(n.traps, func(other *Trap) bool { return other == trap })
		close(trap.released)
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	n.traps = append(n.traps, trap)
	return trap
}

// Struck is closed when the fault strikes.
func (t *Trap) Struck() <-chan struct{} { return t.struck }

// Release ends a stall, or removes a fault that has not struck. It reports
// whether the fault had struck.
func (t *Trap) Release() (struck bool) {
	t.release()
	select {
	case <-t.struck:
		return true
	default:
		return false
	}
}

func (t *Trap) springs(c Command) bool {
	f := t.fault
	if f.Server != nil && f.Server.addr != c.Addr {
		return false
	}
	if f.Match != "" && (!c.runsSQL() || !strings.Contains(c.SQL, f.Match)) {
		return false
	}
	t.matched++
	return t.matched == max(f.Nth, 1)
}
