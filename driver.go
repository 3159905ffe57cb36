package shardmysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"sync"

	"github.com/shardmysql/shardmysql/internal/engine"
)

func init() { sql.Register("shardmysql", Driver{}) }

// Driver is the driver that is registered as "shardmysql".
type Driver struct{}

// OpenConnector implements [driver.DriverContext].
func (Driver) OpenConnector(dsn string) (driver.Connector, error) {
	c, err := openConnector(dsn)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Open makes a connection that shares nothing with others. database/sql does not
// call it, but some wrappers of drivers do.
func (Driver) Open(dsn string) (driver.Conn, error) {
	c, err := openConnector(dsn)
	if err != nil {
		return nil, err
	}
	logical, err := c.engine.Connect(context.Background())
	if err != nil {
		_ = c.Close() // it has opened nothing
		return nil, err
	}
	return &conn{logical: logical, owned: c}, nil
}

func openConnector(dsn string) (*Connector, error) {
	config, err := ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	return NewConnector(config)
}

// Connector opens connections for [sql.OpenDB]. Closing the sql.DB closes it.
type Connector struct {
	engine *engine.Engine
	close  func() error
}

// NewConnector checks and copies a configuration. It does not connect.
func NewConnector(config Config) (*Connector, error) {
	l, err := config.resolve()
	if err != nil {
		return nil, err
	}
	c := &Connector{engine: engine.New(l, engine.Tracer{Hook: config.Trace, Arguments: config.TraceArguments})}
	c.close = sync.OnceValue(func() error {
		errs := []error{c.engine.Close()}
		for _, server := range l.Servers {
			if closer, ok := server.Connector.(io.Closer); ok {
				errs = append(errs, closer.Close())
			}
		}
		return errors.Join(errs...)
	})
	return c, nil
}

// Connect implements [driver.Connector].
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	logical, err := c.engine.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{logical: logical}, nil
}

// Driver implements [driver.Connector].
func (c *Connector) Driver() driver.Driver { return openedDriver{engine: c.engine} }

// openedDriver is how a sql.DB leads back to its engine.
type openedDriver struct {
	Driver
	engine *engine.Engine
}

func (d openedDriver) Engine() *engine.Engine { return d.engine }

// Close ends the driver's background work and its own connections. It also closes
// those connectors of the [Config] that can be closed.
func (c *Connector) Close() error { return c.close() }
