package router

import (
	"encoding/binary"
	"regexp"
	"slices"

	"golang.org/x/text/unicode/norm"
	"vitess.io/vitess/go/mysql/collations/colldata"
)

// uca1400 stands in for MariaDB's Unicode 14 collations, which Vitess lacks. It
// takes Unicode 9's primary weights and drops those on which the versions differ.
type uca1400 struct {
	dropped map[uint16]bool
}

// uca1400Name matches the collations that are not tailored to a language.
var uca1400Name = regexp.MustCompile(`^(utf8mb[34])_uca1400_a[is]_c[is]$`)

func newUCA1400(unicode9 colldata.Collation) *uca1400 {
	u := &uca1400{dropped: map[uint16]bool{}}
	for _, span := range contracted {
		for c := span[0]; c <= span[1]; c++ {
			weights := unicode9.WeightString(nil, []byte(string(c)+norm.NFKD.String(string(c))), 0)
			for weight := range slices.Chunk(weights, 2) {
				u.dropped[binary.BigEndian.Uint16(weight)] = true
			}
		}
	}
	return u
}

// knows reports whether the stand-in is right for every character of value.
func (*uca1400) knows(value []byte) bool {
	for _, c := range string(value) {
		if c >= reweighed[0][0] && slices.ContainsFunc(reweighed[:], func(span [2]rune) bool { return span[0] <= c && c <= span[1] }) {
			return false
		}
	}
	return true
}

// filter removes, in place, the dropped weights and those of characters that Unicode 9 lacks.
func (u *uca1400) filter(weights []byte) []byte {
	// A character without weights of its own gets a computed pair.
	const computed, unassigned, afterComputed = 0xFB00, 0xFBC0, 0xFC00
	kept := weights[:0]
	for len(weights) > 0 {
		weight, width := binary.BigEndian.Uint16(weights), 2
		keep := !u.dropped[weight]
		if computed <= weight && weight < afterComputed {
			keep, width = weight < unassigned, min(4, len(weights))
		}
		if keep {
			kept = append(kept, weights[:width]...)
		}
		weights = weights[width:]
	}
	return kept
}

// contracted has the characters that MariaDB weighs together with a neighbor:
// letters that equal the sequence of their parts, and vowels that swap places
// with the consonant after them.
var contracted = [...][2]rune{
	{0x00B7, 0x00B7},
	{0x0419, 0x0419},
	{0x0439, 0x0439},
	{0x0622, 0x0626},
	{0x09CB, 0x09CC},
	{0x0B48, 0x0B48},
	{0x0B4B, 0x0B4C},
	{0x0B94, 0x0B94},
	{0x0BCA, 0x0BCC},
	{0x0C48, 0x0C48},
	{0x0CC0, 0x0CC0},
	{0x0CC7, 0x0CC8},
	{0x0CCA, 0x0CCB},
	{0x0D4A, 0x0D4C},
	{0x0DDA, 0x0DDA},
	{0x0DDC, 0x0DDE},
	{0x0E33, 0x0E33},
	{0x0E40, 0x0E44},
	{0x0EB3, 0x0EB3},
	{0x0EC0, 0x0EC4},
	{0x0F73, 0x0F73},
	{0x0F75, 0x0F79},
	{0x0F81, 0x0F81},
	{0x1026, 0x1026},
	{0x19B5, 0x19B7},
	{0x19BA, 0x19BA},
	{0x1B06, 0x1B06},
	{0x1B08, 0x1B08},
	{0x1B0A, 0x1B0A},
	{0x1B0C, 0x1B0C},
	{0x1B0E, 0x1B0E},
	{0x1B12, 0x1B12},
	{0x1B3B, 0x1B3B},
	{0x1B3D, 0x1B3D},
	{0x1B40, 0x1B41},
	{0x1B43, 0x1B43},
	{0xAAB5, 0xAAB6},
	{0xAAB9, 0xAAB9},
	{0xAABB, 0xAABC},
	{0x1112E, 0x1112F},
	{0x1134B, 0x1134C},
	{0x114BB, 0x114BC},
	{0x114BE, 0x114BE},
	{0x115BA, 0x115BB},
}

// reweighed has the characters, nearly all newer than Unicode 9, that Unicode 14
// makes equal to others in a way that dropping weights cannot follow.
var reweighed = [...][2]rune{
	{0x05EF, 0x05EF},
	{0x0675, 0x0678},
	{0x0870, 0x0887},
	{0x08C9, 0x08C9},
	{0x0C5D, 0x0C5D},
	{0x0CDD, 0x0CDD},
	{0x0D3B, 0x0D3C},
	{0x1ABF, 0x1AC0},
	{0x1ACC, 0x1ACE},
	{0x1B4C, 0x1B4C},
	{0x1C90, 0x1CBA},
	{0x1CBD, 0x1CBF},
	{0x1CFA, 0x1CFA},
	{0x1DE3, 0x1DE3},
	{0x312E, 0x312E},
	{0x31BB, 0x31BB},
	{0x32FF, 0x32FF},
	{0xA75A, 0xA75B},
	{0xA7C0, 0xA7C6},
	{0xA7D8, 0xA7D9},
	{0xA7F2, 0xA7F4},
	{0xA9B5, 0xA9B5},
	{0xAB66, 0xAB67},
	{0xAB69, 0xAB69},
	{0xFBDD, 0xFBDD},
	{0x10780, 0x10785},
	{0x10787, 0x1079B},
	{0x1079D, 0x1079E},
	{0x107A0, 0x107A0},
	{0x107A2, 0x107A6},
	{0x107A8, 0x107B0},
	{0x107B2, 0x107B8},
	{0x10D30, 0x10D39},
	{0x10F1D, 0x10F21},
	{0x10F51, 0x10F51},
	{0x10FC5, 0x10FC8},
	{0x111C9, 0x111C9},
	{0x1171A, 0x1171A},
	{0x11950, 0x11959},
	{0x11D50, 0x11D59},
	{0x11DA0, 0x11DA9},
	{0x16AC0, 0x16AC9},
	{0x16E80, 0x16E89},
	{0x16E94, 0x16E96},
	{0x1B150, 0x1B152},
	{0x1B164, 0x1B167},
	{0x1D2E0, 0x1D2E9},
	{0x1D372, 0x1D378},
	{0x1DF00, 0x1DF00},
	{0x1DF12, 0x1DF12},
	{0x1DF17, 0x1DF17},
	{0x1DF19, 0x1DF19},
	{0x1DF1C, 0x1DF1C},
	{0x1E140, 0x1E149},
	{0x1E2F0, 0x1E2F9},
	{0x1EC71, 0x1EC79},
	{0x1ECA3, 0x1ECAB},
	{0x1ECB1, 0x1ECB2},
	{0x1ED01, 0x1ED09},
	{0x1ED2F, 0x1ED36},
	{0x1F16C, 0x1F16C},
	{0x1FBF0, 0x1FBF9},
}
