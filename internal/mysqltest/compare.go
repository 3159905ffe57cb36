package mysqltest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// A Verdict says how the driver's answer relates to the plain database's.
type Verdict string

// The verdicts.
const (
	Same    Verdict = "same"
	Labels  Verdict = "labels"  // the right rows under other column names or types
	Refused Verdict = "refused" // an error where MySQL answers
	Wrong   Verdict = "wrong"   // other rows, order, counts, error number or stored data
)

// An Outcome is a verdict and, unless that is Same, the step that earned it.
type Outcome struct {
	Verdict Verdict
	Step    Step
	Detail  string
	// Err is the driver's error in that step. With Same, it is the first error
	// that both sides gave, so a generator can tell how much of its SQL is valid.
	Err error
}

func (o Outcome) String() string {
	return fmt.Sprintf("%s: %.2000s %.200v\n\t%.2000s", o.Verdict, o.Step.SQL, o.Step.Args, o.Detail)
}

// Check is [World.Compare] that fails the test unless the verdict is Same.
func (w *World) Check(t testing.TB, steps ...Step) {
	t.Helper()
	if outcome := w.Compare(steps...); outcome.Verdict != Same {
		t.Error(outcome)
	}
}

// Compare plays the steps on one connection of each side and compares what
// they give: rows (in order under a top-level ORDER BY), columns, RowsAffected,
// LastInsertId and error numbers. All generated IDs count as equal. After
// writes it also reads the physical tables. Writes stay until [World.Reset];
// an open transaction is rolled back.
func (w *World) Compare(steps ...Step) Outcome {
	want, got := w.play(w.Plain, steps), w.play(w.Sharded, steps)
	var stored error
	if writes(steps) {
		stored = w.checkStored()
	}
	outcome := Outcome{Verdict: Same}
	for i, step := range steps {
		verdict, detail := compare(want[i], got[i])
		if step.Refusal != "" {
			verdict, detail = compareRefusal(step.Refusal, got[i].err)
		}
		switch {
		case verdict == Wrong || verdict == Refused:
			return Outcome{verdict, step, detail, got[i].err}
		case verdict == Labels:
			outcome = Outcome{verdict, step, detail, nil}
		case outcome.Verdict == Same && outcome.Err == nil:
			outcome.Err = got[i].err
		}
	}
	if stored != nil {
		return Outcome{Wrong, steps[len(steps)-1], stored.Error(), nil}
	}
	return outcome
}

func compare(want, got result) (Verdict, string) {
	switch {
	case want.err == nil && got.err != nil:
		return Refused, got.err.Error()
	case want.err != nil:
		if number := errorNumber(want.err); number == 0 || number != errorNumber(got.err) {
			return Wrong, fmt.Sprintf("want the error %v\n\tgot %#v", want.err, got.err)
		}
	case !slices.Equal(want.rows, got.rows):
		return Wrong, difference(want.rows, got.rows)
	case !slices.Equal(want.columns, got.columns):
		return Labels, fmt.Sprintf("want the columns %q\n\tgot %q", want.columns, got.columns)
	}
	return Same, ""
}

func compareRefusal(text string, err error) (Verdict, string) {
	if err == nil || !strings.Contains(err.Error(), text) {
		return Wrong, fmt.Sprintf("want a refusal with %q, got %v", text, err)
	}
	return Same, ""
}

// errorNumber is 0 unless err is a bare server error, which callers may type-assert.
func errorNumber(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok && errors.Unwrap(err) == nil {
		return e.Number
	}
	return 0
}

func difference(want, got []string) string {
	for i := range min(len(want), len(got)) {
		if want[i] != got[i] {
			return fmt.Sprintf("row %d: want %s (%d rows)\n\tgot %s (%d rows)", i+1, want[i], len(want), got[i], len(got))
		}
	}
	if len(want) > len(got) {
		return fmt.Sprintf("%d rows for %d; missing: %s", len(got), len(want), want[len(got)])
	}
	return fmt.Sprintf("%d rows for %d; extra: %s", len(got), len(want), got[len(want)])
}
