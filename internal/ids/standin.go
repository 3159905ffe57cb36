package ids

import (
	"context"
	"fmt"

	"github.com/shardmysql/shardmysql/idgen"
)

type standInKey struct{}

// WithStandIns returns a context under which Fill uses up no ID and writes
// nothing. Its values fit the column, but must not be stored.
func WithStandIns(ctx context.Context) context.Context {
	return context.WithValue(ctx, standInKey{}, true)
}

// fillStandIns keeps clear of the table's rows, which would be taken for duplicates.
func (src *Source) fillStandIns(ctx context.Context, ids []idgen.ID) error {
	shape := src.generator.Shape()
	switch {
	case shape.Bytes > 0: // these need no coordination
		return src.generator.Fill(ctx, ids)
	case shape.Chars > 0:
		for i := range ids {
			ids[i].Text = fmt.Sprintf("%0*d", shape.Chars, i)
		}
		return nil
	}
	highest, err := src.highest(ctx)
	wide := int64(1) << max(shape.Bits-2, 0) // about what a timestamp gives
	for i := range ids {
		ids[i].Int = max(highest+1, wide) + int64(i)
	}
	return err
}
