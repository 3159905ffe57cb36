package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// number has thousands separators.
func number(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

func plural[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
	case noun == "copy":
		noun = "copies"
	default:
		noun += "s"
	}
	return number(int64(n)) + " " + noun
}

// printable escapes the control characters that stored text could send to a
// terminal, but for line breaks.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r != '\n' && unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func pad(text string, width int, right bool) string {
	blanks := strings.Repeat(" ", max(0, width-uniseg.StringWidth(text)))
	if right {
		return blanks + text
	}
	return text + blanks
}

// printColumns prints indented rows. The letters l and r of align set each column
// flush left or right. A row's last cell, if it is not the last column's, may overrun.
func printColumns(w io.Writer, align string, rows [][]string) {
	widths := make([]int, len(align))
	for _, row := range rows {
		for i, text := range row {
			if i+1 < len(row) || len(row) == len(align) {
				widths[i] = max(widths[i], uniseg.StringWidth(text))
			}
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, text := range row {
			line.WriteString("  " + pad(text, widths[i], align[i] == 'r'))
		}
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}

// incomplete is the error of a report that lists what it could not reach, or nil.
func incomplete(messages []string) error {
	if len(messages) == 0 {
		return nil
	}
	return errors.New("the report is incomplete:\n  " + strings.Join(messages, "\n  "))
}
