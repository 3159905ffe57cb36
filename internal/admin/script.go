package admin

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/token"
)

// Output takes the results of a script as they come.
type Output interface {
	// Rows takes one result set, and does not close it.
	Rows(merge.Typed) error
	// Done takes the end of a statement without rows. The result is nil unless it was DML.
	Done(driver.Result) error
}

var (
	errDelimiter    = errors.New("DELIMITER is not needed: end every statement with a semicolon, also a stored program")
	errUncommitted  = errors.New("the statements ended inside a transaction, whose changes were rolled back; end them with COMMIT")
	errOneStatement = errors.New("arguments need exactly one statement")
)

// Run runs the statements of a script on one logical connection, up to the
// first that fails. It holds one statement at a time. A script with arguments
// must be a single statement.
func Run(ctx context.Context, e *engine.Engine, script io.Reader, args []any, out Output) error {
	conn, err := e.Connect(ctx)
	if err != nil {
		return blame(e, home, err)
	}
	defer conn.Close()
	statements := splitter{source: script, line: 1}
	uncommitted := false
	for {
		session := conn.Session()
		mode := token.NewMode(session.SQLMode, session.MariaDB, session.VersionNumber)
		s, err := statements.next(mode)
		switch {
		case errors.Is(err, io.EOF) && uncommitted:
			return errUncommitted
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if len(args) > 0 {
			if _, err := statements.next(mode); !errors.Is(err, io.EOF) {
				return errOneStatement
			}
		}
		if err := s.run(ctx, conn, args, out); err != nil {
			return fmt.Errorf("line %d: %w", s.line, err)
		}
		uncommitted = (uncommitted || s.writes) && conn.InTransaction()
	}
}

type statement struct {
	sql       string
	line      int
	writes    bool // it is DML
	returning bool
	delimiter bool
}

func (s statement) run(ctx context.Context, conn *engine.Conn, args []any, out Output) error {
	if s.delimiter {
		return errDelimiter
	}
	request := engine.Request{SQL: s.sql}
	for i, value := range args {
		request.Args = append(request.Args, driver.NamedValue{Ordinal: i + 1, Value: value})
	}
	// Only Exec tells a count, and only Query shows rows.
	if s.writes && !s.returning {
		result, err := conn.Exec(ctx, request)
		if err != nil {
			return err
		}
		return out.Done(result)
	}
	rows, err := conn.Query(ctx, request)
	if err != nil {
		return err
	}
	shown, err := show(rows, out)
	if err := cmp.Or(err, rows.Close()); err != nil || shown {
		return err
	}
	return out.Done(nil)
}

// show passes on each result set that has columns, of which a CALL can give many.
func show(rows driver.Rows, out Output) (shown bool, err error) {
	for err == nil {
		if typed, ok := rows.(merge.Typed); ok && len(rows.Columns()) > 0 {
			if shown, err = true, out.Rows(typed); err != nil {
				return true, err
			}
		}
		err = io.EOF
		if sets, ok := rows.(driver.RowsNextResultSet); ok && sets.HasNextResultSet() {
			err = sets.NextResultSet()
		}
	}
	if errors.Is(err, io.EOF) {
		return shown, nil
	}
	return shown, err
}

// A splitter cuts a text into statements while it reads it.
type splitter struct {
	source io.Reader
	ended  bool
	text   string // read, and not yet given out
	line   int    // at which text starts

	// lexed covers text and, before it, as many bytes as have been taken since.
	lexed *token.Stream
	spans []token.Span
	taken int
}

// next returns io.EOF after the last statement. The mode may change between calls.
func (s *splitter) next(mode token.Mode) (statement, error) {
	for {
		if s.lexed == nil || s.lexed.Mode != mode {
			s.lexed, s.taken = token.Lex(s.text, mode), 0
			s.spans = s.lexed.Statements()
		}
		if len(s.spans) > 0 && (s.ended || s.spans[0].To < len(s.lexed.Tokens)) {
			return s.take(), nil
		}
		if s.ended {
			return statement{}, io.EOF
		}
		if err := s.read(); err != nil {
			return statement{}, err
		}
	}
}

func (s *splitter) read() error {
	// A long statement doubles with each read, so that it is lexed only a few times.
	const chunk = 64 << 10
	least := 1
	if len(s.text) > chunk {
		least = len(s.text)
	}
	buffer := make([]byte, max(chunk, least))
	n, err := io.ReadAtLeast(s.source, buffer, least)
	s.text, s.lexed = s.text+string(buffer[:n]), nil
	if s.line == 1 {
		s.text = strings.TrimPrefix(s.text, "\ufeff")
	}
	if s.ended = errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); s.ended {
		return nil
	}
	return err
}

func (s *splitter) take() statement {
	lexed, span := s.lexed, s.spans[0]
	start, end := int(lexed.Tokens[span.From].Start)-s.taken, len(s.text)
	if span.To < len(lexed.Tokens) {
		end = int(lexed.Tokens[span.To].End) - s.taken
	}
	verb := span.From
	if lexed.Is(verb, "WITH") {
		verb = lexed.Find(span, "SELECT", "UPDATE", "DELETE")
	}
	found := statement{
		sql: lexed.Slice(span), line: s.line + strings.Count(s.text[:start], "\n"),
		writes:    lexed.Is(verb, "INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD"),
		returning: lexed.Find(span, "RETURNING") < span.To,
		delimiter: lexed.Is(verb, "DELIMITER"),
	}
	if span.To == len(lexed.Tokens) && lexed.Malformed {
		found.sql = lexed.Text[start+s.taken:] // with the open comment, for the server to judge
	}
	s.line += strings.Count(s.text[:end], "\n")
	s.text, s.spans, s.taken = s.text[end:], s.spans[1:], s.taken+end
	return found
}
