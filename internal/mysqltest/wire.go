package mysqltest

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

var errDropped = errors.New("mysqltest: the connection was dropped on purpose")

// A wire is one connection of a Network. It relies on the MySQL driver writing
// each packet with one call, and reading the reply before it writes again.
type wire struct {
	*net.TCPConn
	network    *Network
	addr       string
	statements map[uint32]string // prepared text by statement ID
	deadline   time.Time         // for reads

	last    Command
	waiting bool   // the reply to last has not begun
	trap    *Trap  // the one that last sprang
	held    []byte // what that trap keeps from the server

	closed    chan struct{}
	closeOnce sync.Once
}

// A packet starts with three bytes of length and a sequence number, which is 0
// for a command. A statement's ID follows the first byte after that.
const (
	headerSize = 4
	idEnd      = headerSize + 1 + 4
)

func statementID(packet []byte) uint32 { return binary.LittleEndian.Uint32(packet[headerSize+1:]) }

func (w *wire) Write(packet []byte) (int, error) {
	if len(packet) > headerSize && packet[headerSize-1] == 0 {
		w.last, w.waiting = w.decode(packet), true
		var latency time.Duration
		latency, w.trap = w.network.observe(w.last)
		time.Sleep(latency)
	}
	if w.trap != nil {
		switch w.trap.fault.Action {
		case FailSend:
			return 0, w.drop(w.trap)
		case DropBefore, StallBefore:
			w.held = append(w.held, packet...)
			return len(packet), nil
		}
	}
	return w.TCPConn.Write(packet)
}

func (w *wire) decode(packet []byte) Command {
	c := Command{Addr: w.addr, Kind: Kind(packet[headerSize])}
	switch c.Kind {
	case Query, Prepare:
		c.SQL = string(packet[headerSize+1:])
	case Execute:
		c.SQL = w.statements[statementID(packet)]
	case CloseStmt:
		c.SQL = w.statements[statementID(packet)]
		delete(w.statements, statementID(packet))
	}
	return c
}

func (w *wire) Read(buf []byte) (int, error) {
	if !w.waiting {
		return w.TCPConn.Read(buf)
	}
	trap, held := w.trap, w.held
	w.waiting, w.trap, w.held = false, nil, nil
	if held != nil {
		if err := w.strike(trap); err != nil {
			return 0, err
		}
		if _, err := w.TCPConn.Write(held); err != nil {
			return 0, err
		}
		trap = nil
	}
	if w.last.Kind != Prepare && trap == nil {
		return w.TCPConn.Read(buf)
	}
	n, err := io.ReadAtLeast(w.TCPConn, buf, idEnd) // no whole reply is shorter
	if err == nil && w.last.Kind == Prepare && buf[headerSize] == 0 {
		w.statements[statementID(buf)] = w.last.SQL
	}
	if err == nil && trap != nil {
		err = w.strike(trap)
	}
	if err != nil {
		return 0, err
	}
	return n, nil
}

// strike returns nil when a stall has ended and the connection goes on.
func (w *wire) strike(trap *Trap) error {
	if action := trap.fault.Action; action == DropBefore || action == DropAfter {
		return w.drop(trap)
	}
	close(trap.struck)
	var expired <-chan time.Time
	if !w.deadline.IsZero() {
		expired = time.After(time.Until(w.deadline))
	}
	select {
	case <-trap.released:
		return nil
	case <-w.closed:
		return net.ErrClosed
	case <-expired:
		return os.ErrDeadlineExceeded
	}
}

func (w *wire) drop(trap *Trap) error {
	w.Close()
	w.trap = nil
	close(trap.struck)
	return errDropped
}

func (w *wire) SetReadDeadline(t time.Time) error {
	w.deadline = t
	return w.TCPConn.SetReadDeadline(t)
}

func (w *wire) Close() (err error) {
	w.closeOnce.Do(func() {
		close(w.closed)
		err = w.TCPConn.Close()
	})
	return err
}
