package token

import "strings"

// QuoteName quotes an identifier for any sql_mode.
func QuoteName(name string) string {
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// AppendString appends text as a string literal. The connection's character
// set must not be one that hides a backslash inside a character, such as GBK.
func (m Mode) AppendString(sql []byte, text string) []byte {
	sql = append(sql, '\'')
	for i := range len(text) {
		c := text[i]
		if c == '\'' || c == '\\' && !m.NoBackslashEscapes {
			sql = append(sql, c)
		}
		sql = append(sql, c)
	}
	return append(sql, '\'')
}

// QuoteString is text as a string literal, under the terms of AppendString.
func (m Mode) QuoteString(text string) string { return string(m.AppendString(nil, text)) }

// Unquote is the text that a string literal stands for.
func (m Mode) Unquote(literal string) string { return unquote(literal, !m.NoBackslashEscapes) }

func unquote(text string, escapes bool) string {
	if len(text) < 2 {
		return ""
	}
	quote, text := text[0], text[1:len(text)-1]
	if strings.IndexByte(text, quote) < 0 && (!escapes || strings.IndexByte(text, '\\') < 0) {
		return text
	}
	value := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == quote:
			i++
		case c == '\\' && escapes && i+1 < len(text):
			i++
			c = text[i]
			if n := strings.IndexByte("0bnrtZ", c); n >= 0 {
				c = "\x00\b\n\r\t\x1a"[n]
			} else if c == '%' || c == '_' {
				value = append(value, '\\') // kept for LIKE
			}
		}
		value = append(value, c)
	}
	return string(value)
}
