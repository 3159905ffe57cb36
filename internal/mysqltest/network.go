package mysqltest

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
)

// A Network carries MySQL connections, and can record, delay, stall and drop
// their commands. It understands neither TLS nor compression.
type Network struct {
	name string

	mu      sync.Mutex
	latency time.Duration
	refuse  bool
	traps   []*Trap
	log     *Log
}

// NewNetwork returns a network that does no harm until told to.
func NewNetwork() *Network {
	n := &Network{name: "net" + rand.Text()}
	mysql.RegisterDialContext(n.name, func(ctx context.Context, addr string) (net.Conn, error) {
		return n.Dial(ctx, "tcp", addr)
	})
	return n
}

// DSN returns dsn changed to connect through n, in this process.
func (n *Network) DSN(dsn string) string { return strings.Replace(dsn, "@tcp(", "@"+n.name+"(", 1) }

// Dial is a mysql.Config.DialFunc that connects through n.
func (n *Network) Dial(ctx context.Context, _, addr string) (net.Conn, error) {
	n.mu.Lock()
	refuse := n.refuse
	n.mu.Unlock()
	if refuse {
		return nil, errors.New("mysqltest: the network refuses new connections")
	}
	c, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return &wire{TCPConn: c.(*net.TCPConn), network: n, addr: addr, statements: map[uint32]string{}, closed: make(chan struct{})}, nil
}

// SetLatency adds d to every round trip from now on.
func (n *Network) SetLatency(d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.latency = d
}

// RefuseDials makes new connections fail, or work again. Open ones are not touched.
func (n *Network) RefuseDials(refuse bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.refuse = refuse
}

// A Kind is a command's first byte in the MySQL protocol.
type Kind byte

// The kinds of command that a database/sql client sends.
const (
	Quit      Kind = 0x01
	Query     Kind = 0x03
	Ping      Kind = 0x0e
	Prepare   Kind = 0x16
	Execute   Kind = 0x17
	LongData  Kind = 0x18
	CloseStmt Kind = 0x19
)

// A Command is one message from a client to a server.
type Command struct {
	Addr string
	Kind Kind
	SQL  string // for Execute and CloseStmt, the text that was prepared
}

func (c Command) answered() bool { return c.Kind != Quit && c.Kind != LongData && c.Kind != CloseStmt }
func (c Command) runsSQL() bool  { return c.Kind == Query || c.Kind == Execute }

// A Log lists commands in the order they were sent.
type Log []Command

// SQL returns the statements that were run, as text or prepared.
func (l Log) SQL() (statements []string) {
	for _, c := range l {
		if c.runsSQL() {
			statements = append(statements, c.SQL)
		}
	}
	return statements
}

// RoundTrips counts the commands whose reply the client waited for.
func (l Log) RoundTrips() (n int) {
	for _, c := range l {
		if c.answered() {
			n++
		}
	}
	return n
}

// Record returns what all connections sent while f ran. Calls must not overlap.
func (n *Network) Record(f func()) (log Log) {
	recordTo := func(log *Log) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.log = log
	}
	recordTo(&log)
	defer recordTo(nil)
	f()
	return
}

// observe records a command, and returns the latency and the trap that it meets.
func (n *Network) observe(c Command) (latency time.Duration, sprung *Trap) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.log != nil {
		*n.log = append(*n.log, c)
	}
	if !c.answered() {
		return 0, nil
	}
	for _, trap := range n.traps {
		if trap.springs(c) {
			return n.latency, trap
		}
	}
	return n.latency, nil
}
