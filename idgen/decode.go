package idgen

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Field is one part of a decoded ID. A field named "time" is in RFC 3339 UTC.
type Field struct {
	Name, Value string
}

// Decode splits an ID of this Spec, written as [ID.String] does or as a binary
// column is printed (0x...), into its fields. It needs no database.
func (s Spec) Decode(id string) ([]Field, error) {
	found, err := s.resolve()
	if err != nil {
		return nil, err
	}
	fields, err := found.decode(s, id)
	if err != nil {
		return nil, fmt.Errorf("idgen: cannot decode %q as %s: %w", id, found.name, err)
	}
	return fields, nil
}

func intField(name string, n int64) Field { return Field{name, strconv.FormatInt(n, 10)} }

func hexField(name string, b []byte) Field { return Field{name, hex.EncodeToString(b)} }

func timeField(millis int64) Field { return Field{"time", formatMillis(millis)} }

func formatMillis(millis int64) string { return formatTime(time.UnixMilli(millis)) }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func parseInt(text string, bits int) (int64, error) {
	n, err := strconv.ParseUint(text, 10, bits)
	if err != nil {
		return 0, fmt.Errorf("want a decimal integer of at most %d bits", bits)
	}
	return int64(n), nil
}

func parseHex(text string, bytes int) ([]byte, error) {
	b, err := hex.DecodeString(strings.ReplaceAll(strings.TrimPrefix(text, "0x"), "-", ""))
	if err != nil || len(b) != bytes {
		return nil, fmt.Errorf("want %d hex digits", 2*bytes)
	}
	return b, nil
}
