package merge_test

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardmysql/shardmysql/internal/merge"
)

func read(source merge.Iterator) (values []string, err error) {
	err = merge.Each(source, 1, func(row []driver.Value) error {
		values = append(values, fmt.Sprintf("%s", row[0]))
		return nil
	})
	return values, err
}

func TestMergingSortedStreamsSortsAll(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1") // a number is always accepted
	}
	rapid.Check(t, func(t *rapid.T) {
		descending := rapid.Bool().Draw(t, "descending")
		order := func(a, b int) int { return map[bool]int{false: 1, true: -1}[descending] * cmp.Compare(a, b) }
		decimal := func(cents int) string { return strconv.FormatFloat(float64(cents)/100, 'f', 2, 64) }
		var all []int
		var sources []merge.Iterator
		for _, cents := range rapid.SliceOfN(rapid.SliceOf(rapid.IntRange(-1500, 1500)), 1, 5).Draw(t, "streams") {
			slices.SortFunc(cents, order)
			b := &merge.Buffer{}
			for _, n := range cents {
				b.Add([]driver.Value{[]byte(decimal(n))})
			}
			all, sources = append(all, cents...), append(sources, b)
		}
		slices.SortFunc(all, order)
		offset, count := rapid.IntRange(0, 20).Draw(t, "offset"), rapid.IntRange(0, 20).Draw(t, "count")
		var want []string
		for _, n := range all[min(offset, len(all)):min(offset+count, len(all))] {
			want = append(want, decimal(n))
		}
		got, err := read(merge.Limit(merge.Ordered(sources, []merge.Key{{Descending: descending}}, 1), uint64(offset), uint64(count)))
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v and %v, want %v", got, err, want)
		}
	})
}

type failing struct{ merge.Buffer }

var errLost = errors.New("lost")

func (f *failing) Next(row []driver.Value) error {
	if f.Buffer.Next(row) != nil {
		return errLost
	}
	return nil
}

func TestOneSourcesFailureFailsAll(t *testing.T) {
	for name, combine := range map[string]func([]merge.Iterator) merge.Iterator{
		"interleaved": merge.Interleave,
		"ordered":     func(s []merge.Iterator) merge.Iterator { return merge.Ordered(s, []merge.Key{{}}, 1) },
	} {
		rows := [][]driver.Value{{int64(1)}, {int64(2)}}
		if _, err := read(combine([]merge.Iterator{&merge.Buffer{Rows: rows}, &failing{merge.Buffer{Rows: rows[:1]}}})); !errors.Is(err, errLost) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
