package admin

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/shardmysql/shardmysql/internal/token"
)

func split(source io.Reader) (statements []string, err error) {
	for s := (splitter{source: source, line: 1}); ; {
		next, err := s.next(token.Mode{Version: 80400})
		if err != nil {
			return statements, err
		}
		statements = append(statements, fmt.Sprintf("%d %s", next.line, next.sql))
	}
}

func TestSplitterIgnoresHowTheTextArrives(t *testing.T) {
	const program = "CREATE PROCEDURE p() BEGIN\n IF (1) THEN SELECT IF(1, ';', 2); END IF;\n END"
	const script = "\ufeff-- one; two\nSELECT 'a;\n''b', `;` /* ; */;;\n\n" + program + ";\n/*!40101 SET @a = 1 */; # ;\nSELECT 2 -- end"
	want := []string{"2 SELECT 'a;\n''b', `;`", "5 " + program, "8 SET @a = 1", "9 SELECT 2"}
	for _, source := range []io.Reader{strings.NewReader(script), iotest.OneByteReader(strings.NewReader(script))} {
		if got, err := split(source); !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestSplitterKeepsBackAStatementThatWasCutOff(t *testing.T) {
	broken := errors.New("broken")
	got, err := split(io.MultiReader(strings.NewReader("DO 1; DELETE FROM t"), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) || !slices.Equal(got, []string{"1 DO 1"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSplitterTakesALongStatement(t *testing.T) {
	long := "SELECT '" + strings.Repeat(";", 300_000) + "'"
	if got, _ := split(iotest.HalfReader(strings.NewReader(long + ";\nDO 1"))); !slices.Equal(got, []string{"1 " + long, "2 DO 1"}) {
		t.Errorf("got %d statements", len(got))
	}
}
