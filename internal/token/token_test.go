package token_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/token"
)

func texts(s *token.Stream) string {
	var all []string
	for i := range s.Tokens {
		all = append(all, " WQSNHBPVYo"[s.Kind(i):s.Kind(i)+1]+":"+s.At(i))
	}
	return strings.Join(all, " ")
}

func TestLex(t *testing.T) {
	mysql, maria := token.Mode{Version: 80402}, token.Mode{MariaDB: true, Version: 101119}
	for _, c := range []struct {
		mode      token.Mode
		sql, want string
	}{
		{mysql, "a.1e3 t.5 .5 1e3 1e 1.e-2x 0x1F 0xg 0b1", "W:a o:. W:1e3 W:t o:. W:5 N:.5 N:1e3 W:1e N:1.e-2 W:x H:0x1F W:0xg B:0b1"},
		{mysql, `'a\'?' "b""" x'00' 名前 ?`, `S:'a\'?' S:"b""" H:x'00' W:名前 P:?`},
		{mysql, "1--1 -- ?\n#?\n6//*?*/2<=>", "N:1 o:- o:- N:1 N:6 o:/ N:2 o:<=>"},
		{mysql, "@a.b @'c d' @@session.`e`", "V:@a.b V:@'c d' Y:@@session.`e`"},
		{mysql, "/*!80000 a*/ /*!90000 b*/ /*M! c*/ /*!d*/ /*+ e */", "W:a W:d"},
		{maria, "/*!80000 a*/ /*!40101 b*/ /*M!100100 c*/", "W:b W:c"},
		{token.NewMode("ANSI_QUOTES,NO_BACKSLASH_ESCAPES", false, 0), `"a" 'b\' c`, `Q:"a" S:'b\' W:c`},
	} {
		if s := token.Lex(c.sql, c.mode); texts(s) != c.want || s.Malformed {
			t.Errorf("%s\n got %s (malformed: %v)\nwant %s", c.sql, texts(s), s.Malformed, c.want)
		}
	}
	for _, sql := range []string{"'a", "`a", "/* a", "/*! a", "(a", "a)", `'a\'`} {
		if !token.Lex(sql, mysql).Malformed {
			t.Errorf("%s is not marked malformed", sql)
		}
	}
}

func TestStatements(t *testing.T) {
	for _, want := range [][]string{
		{"SELECT ';'", "BEGIN", "DROP TABLE IF EXISTS event"},
		{"CREATE TABLE event (a INT)", "SELECT CASE WHEN 1 THEN 2 END"},
		{"CREATE PROCEDURE IF NOT EXISTS p() BEGIN IF (a) THEN SELECT IF(1, 2, 3); END IF; CASE a WHEN 1 THEN DO 1; END CASE; END", "DO 2"},
		{"CREATE DEFINER=`a`@`b` TRIGGER t BEFORE INSERT ON x FOR EACH ROW IF NEW.end THEN SET NEW.a = REPEAT('a', 2); END IF", "DO 3"},
		{"CREATE FUNCTION f() RETURNS INT RETURN 1", "BEGIN NOT ATOMIC DO 1; END"},
	} {
		s := token.Lex(strings.Join(want, ";\n")+";;", token.Mode{})
		var got []string
		for _, span := range s.Statements() {
			got = append(got, s.Slice(span))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// FuzzLex checks that tokens tile the text, and that nothing quoted can become SQL.
func FuzzLex(f *testing.F) {
	f.Add("SELECT `a``b`, 'c\\'' /*!1 (x) */ -- y\n FROM t; @'", false, false)
	f.Add("\\' OR 1 \"", true, true)
	f.Fuzz(func(t *testing.T, text string, ansi, literal bool) {
		mode := token.Mode{ANSIQuotes: ansi, NoBackslashEscapes: literal, MariaDB: ansi, Version: 80402}
		s, end := token.Lex(text, mode), int32(0)
		for i, tok := range s.Tokens {
			if tok.Start < end || tok.End <= tok.Start || int(tok.End) > len(text) || s.Next(i) <= i {
				t.Fatalf("token %d is %+v after %d", i, tok, end)
			}
			end = tok.End
			s.Value(i)
		}
		s.Statements()
		for _, quoted := range []string{mode.QuoteString(text), token.QuoteName(text)} {
			if s := token.Lex(quoted, mode); len(s.Tokens) != 1 || s.Malformed || s.Value(0) != text {
				t.Fatalf("%q is read as %s", quoted, texts(s))
			}
		}
	})
}
