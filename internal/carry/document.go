package carry

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Leaf is a number or a string in the text of a JSON document. MySQL may hold
// it as a type that the text does not tell.
type Leaf struct {
	Path string // as SQL
	Text string
	Type string // as JSON_TYPE names it
}

// Leaves lists the leaves of a document. A number counts as DECIMAL if no DOUBLE
// is printed like it.
func Leaves(document string) (leaves []Leaf) {
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch v := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				quoted, _ := json.Marshal(key)
				walk(path+"."+string(quoted), v[key])
			}
		case []any:
			for i, element := range v {
				walk(fmt.Sprintf("%s[%d]", path, i), element)
			}
		case json.Number:
			leaves = append(leaves, Leaf{utf8Literal(path), string(v), numberType(v)})
		case string:
			leaves = append(leaves, Leaf{utf8Literal(path), v, "STRING"})
		}
	}
	var root any
	decoder := json.NewDecoder(strings.NewReader(document))
	if decoder.UseNumber(); decoder.Decode(&root) == nil {
		walk("$", root)
	}
	return leaves
}

func numberType(n json.Number) string {
	text := string(n)
	f, _ := n.Float64()
	if !strings.Contains(text, ".") || strings.Contains(text, "e") || strings.TrimSuffix(text, ".0") == strconv.FormatFloat(f, 'f', -1, 64) {
		return "DOUBLE"
	}
	return "DECIMAL"
}

// Restored is SQL for a document whose leaves have their types again. It is ""
// if none needs that, or if one is binary.
func Restored(document string, leaves []Leaf) string {
	var changes strings.Builder
	for _, leaf := range leaves {
		cast := leaf.Type
		switch leaf.Type {
		case "DECIMAL":
			_, fraction, _ := strings.Cut(leaf.Text, ".")
			cast = fmt.Sprintf("DECIMAL(65,%d)", len(fraction))
		case "DATETIME", "TIME":
			cast += "(6)"
		case "DATE":
		case "BLOB", "BIT", "OPAQUE":
			return ""
		default:
			continue
		}
		fmt.Fprintf(&changes, ", %s, CAST(%s AS %s)", leaf.Path, utf8Literal(leaf.Text), cast)
	}
	if changes.Len() == 0 {
		return ""
	}
	return "JSON_SET(" + utf8Literal(document) + changes.String() + ")"
}

func utf8Literal(text string) string { return "_utf8mb4 X'" + hex.EncodeToString([]byte(text)) + "'" }
