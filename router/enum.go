package router

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// enum is an ENUM key. A row is placed by its member's text, so that the list may grow.
// The first member is in shard 0: MariaDB stores it for NULL in a NOT NULL column.
type enum struct {
	text    *text
	members []string
	places  []position
}

var enumMember = regexp.MustCompile(`'((?:[^']|'')*)'`)

func newEnum(c Column) (*enum, error) {
	// information_schema shows characters outside utf8mb3 as '?'.
	if strings.ContainsAny(c.ColumnType, `?\`) {
		return nil, errors.New("its members have characters that the server does not report exactly; make it a varchar")
	}
	t, err := newText(c)
	if err != nil {
		return nil, err
	}
	e := &enum{text: t}
	for _, m := range enumMember.FindAllStringSubmatch(c.ColumnType, -1) {
		member := strings.ReplaceAll(m[1], "''", "'")
		p, ok := t.find(member)
		if !ok {
			return nil, fmt.Errorf("the driver cannot tell which strings equal its member %q; give the column another collation", member)
		}
		if mayBeIndex(member) {
			return nil, errors.New("members that look like numbers are confused with their places in the list; make it an integer or a varchar")
		}
		e.members, e.places = append(e.members, member), append(e.places, p)
	}
	if len(e.members) == 0 {
		return nil, errors.New("its members are not known; choose another key")
	}
	return e, nil
}

// mayBeIndex reports whether MySQL might read s as the number of a member.
func mayBeIndex(s string) bool {
	return strings.ContainsAny(s, "0123456789") && strings.Trim(s, "0123456789+- \t\n\v\f\r") == ""
}

func (e *enum) family() string { return "enum " + e.text.name + " " + e.members[0] }

func (e *enum) fitsIn(wider domain) bool {
	members := wider.(*enum).members
	return !slices.ContainsFunc(e.members, func(m string) bool { return !slices.Contains(members, m) })
}

func (e *enum) find(v any) (position, bool) { return e.firstToZero(e.findText(v)) }

func (e *enum) store(v any) (position, bool) { return e.firstToZero(e.storeText(v)) }

func (e *enum) firstToZero(p position, ok bool) (position, bool) {
	if p == e.places[0] {
		return position{}, ok
	}
	return p, ok
}

func (e *enum) findText(v any) (position, bool) {
	switch x := v.(type) {
	case int64:
		if x < 1 || x > int64(len(e.places)) {
			return position{}, true // the empty string that stands for a bad value
		}
		return e.places[x-1], true
	case uint64:
		return e.findText(int64(x))
	case string:
		p, ok := e.text.find(v)
		return p, ok && !mayBeIndex(x)
	case []byte:
		p, ok := e.text.find(v)
		return p, ok && !mayBeIndex(string(x))
	}
	return position{}, false
}

func (e *enum) storeText(v any) (position, bool) {
	p, ok := e.findText(v)
	if !ok || !slices.Contains(e.places, p) {
		return position{}, ok
	}
	switch x := v.(type) {
	case string:
		return p, e.isMember(x)
	case []byte:
		return p, e.isMember(string(x))
	}
	return p, true
}

// isMember reports whether s, which has the normal form of a member, is surely
// equal to it: the form is coarser than some collations.
func (e *enum) isMember(s string) bool {
	s = strings.TrimRight(s, " ")
	if slices.Contains(e.members, s) {
		return true
	}
	anyCase := strings.HasSuffix(e.text.name, "_ci")
	return anyCase && slices.ContainsFunc(e.members, func(m string) bool { return len(m) == len(s) && strings.EqualFold(m, s) })
}
