package trial

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?`)

// timeless hides the times of the run itself.
func timeless(line string) string {
	return timestamp.ReplaceAllStringFunc(line, func(text string) string {
		if day, _ := time.Parse(time.DateOnly, text[:len(time.DateOnly)]); time.Since(day).Abs() < 48*time.Hour {
			return "NOW"
		}
		return text
	})
}

func (s *Side) note(line string) {
	s.journal = append(s.journal, timeless(strings.ReplaceAll(line, s.database, "DB")))
}

// Must ends the step if the last of a call's results is an error.
func (s *Side) Must(results ...any) {
	s.t.Helper()
	if err, ok := results[len(results)-1].(error); ok {
		s.t.Fatal(err)
	}
}

// See is [Side.Must] that also records the values, for comparison.
func (s *Side) See(values ...any) {
	s.t.Helper()
	s.Must(values...)
	for _, value := range values {
		if result, ok := value.(sql.Result); ok {
			s.See(result.RowsAffected())
			s.See(result.LastInsertId())
		} else if value != nil {
			text, err := json.Marshal(value)
			s.Must(err)
			s.note(string(text))
		}
	}
}

// Fails records the error that a call's results end with, and ends the step if there is none.
func (s *Side) Fails(results ...any) {
	s.t.Helper()
	err, ok := results[len(results)-1].(error)
	if !ok {
		s.t.Fatal("no error, where one is due")
	}
	// MySQL ends some messages with a full stop where MariaDB does not.
	s.note(strings.TrimSuffix(fmt.Sprintf("%T: %v", err, err), "."))
}

// Assert ends the step unless ok.
func (s *Side) Assert(ok bool) {
	s.t.Helper()
	if !ok {
		s.t.Fatalf("assertion failed after:\n%s", strings.Join(s.journal, "\n"))
	}
}

// SeeQuery records the rows of a query that another process sends.
func (s *Side) SeeQuery(query string) {
	s.t.Helper()
	s.See(s.read(s.db, query))
}

// FailsWith is [Side.Fails] for an error that the tool must recognise.
func (s *Side) FailsWith(recognised func(error) bool, err error) {
	s.t.Helper()
	s.Fails(err)
	s.Assert(recognised(err))
}
