package txn

import (
	"cmp"
	"context"
	"sync"
)

const clockValue = "CAST(CAST(@@timestamp AS DECIMAL(20, 6)) AS BINARY)"

// FreezeClock makes NOW() one value on every server until thaw: that of the
// first server used, or the user's own SET timestamp. Calls may nest.
func (c *Conn) FreezeClock(ctx context.Context) (thaw func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c.pinned {
		return func() {}, nil
	}
	c.freezes++
	return sync.OnceFunc(func() {
		if c.freezes--; c.freezes == 0 {
			c.clock = ""
		}
	}), nil
}

// setClock freezes or thaws the server's clock, as the next statement needs it.
func (l *link) setClock(ctx context.Context) error {
	var want string
	if l.owner.freezes > 0 {
		var err error
		if want, err = l.frozenClock(ctx); err != nil {
			return err
		}
	}
	if l.clock == want {
		return nil
	}
	if err := l.Run(ctx, "SET timestamp = "+cmp.Or(want, "DEFAULT")); err != nil {
		return err
	}
	l.clock = want
	return nil
}

func (l *link) frozenClock(ctx context.Context) (string, error) {
	c := l.owner
	c.clocking.Lock()
	defer c.clocking.Unlock()
	if c.clock != "" {
		return c.clock, nil
	}
	if l.clock != "" { // still stopped by an earlier statement
		if err := l.Run(ctx, "SET timestamp = DEFAULT"); err != nil {
			return "", err
		}
		l.clock = ""
	}
	row, err := l.conn.Row(ctx, clockValue, 1)
	if err == nil {
		c.clock = row[0].Text
	}
	return c.clock, err
}

// readPinnedClock returns the value of the user's SET timestamp. The variable
// never reads as DEFAULT, so only a second look tells whether the clock runs.
func (c *Conn) readPinnedClock(ctx context.Context) (string, error) {
	conn := c.links[home].conn
	first, err := conn.Row(ctx, clockValue+", SLEEP(0.002)", 2)
	if err != nil {
		return "", err
	}
	second, err := conn.Row(ctx, clockValue, 1)
	if err != nil {
		return "", err
	}
	if c.pinned = first[0] == second[0]; c.pinned {
		return first[0].Text, nil
	}
	return "DEFAULT", nil
}
