package router

import (
	"bytes"
	"fmt"
	"strings"

	"vitess.io/vitess/go/mysql/collations"
	"vitess.io/vitess/go/mysql/collations/charset"
	"vitess.io/vitess/go/mysql/collations/colldata"

	_ "github.com/shardmysql/shardmysql/internal/glogflags" // Vitess links glog
)

// A collation gives strings their normal form: the primary weights, less
// trailing spaces. That is coarser than a collation that tells accents, case or
// padding apart, which only puts a few more keys in the same shard.
type collation struct {
	name    string
	charset colldata.Charset
	weigher colldata.Collation
	space   []byte   // the weight of ' '
	leveled bool     // further levels of weights may follow the primary ones
	standIn *uca1400 // nil if weigher is the collation itself
}

func newCollation(name string) (*collation, error) {
	if rest, ok := strings.CutPrefix(name, "utf8_"); ok {
		name = "utf8mb3_" + rest
	}
	// MariaDB's NO PAD collations have the weights of their PAD SPACE twins.
	known := strings.Replace(name, "_nopad", "", 1)
	unicode14 := uca1400Name.FindStringSubmatch(known)
	if unicode14 != nil {
		known = "utf8mb4_0900_ai_ci"
	}
	weigher := colldata.Lookup(collations.MySQL8().LookupByName(known))
	// Vitess cannot encode all of gb18030.
	if weigher == nil || strings.HasPrefix(name, "gb18030") {
		return nil, fmt.Errorf("the driver cannot tell which strings are equal under collation %q; give the column another, such as utf8mb4_unicode_520_ci or utf8mb4_bin", name)
	}
	c := &collation{name: name, charset: weigher.Charset(), weigher: weigher}
	_, c.leveled = weigher.(*colldata.Collation_utf8mb4_uca_0900)
	if unicode14 != nil {
		c.standIn = newUCA1400(weigher)
		if unicode14[1] == "utf8mb3" {
			c.charset = charset.Charset_utf8mb3{}
		}
	}
	space := make([]byte, 4)
	c.space = c.primaryWeights(nil, space[:c.charset.EncodeRune(space, ' ')])
	return c, nil
}

// normalForm writes the form of value, which is in the collation's character set, to the empty buf.
func (c *collation) normalForm(buf, value []byte) (form []byte, ok bool) {
	form = c.primaryWeights(buf, value)
	if c.standIn != nil {
		if !c.standIn.knows(value) {
			return buf, false
		}
		form = c.standIn.filter(form)
	}
	for bytes.HasSuffix(form, c.space) {
		form = form[:len(form)-len(c.space)]
	}
	return form, true
}

func (c *collation) primaryWeights(buf, value []byte) []byte {
	weights := c.weigher.WeightString(buf, value, 0)
	if c.leveled {
		for i := 0; i+1 < len(weights); i += 2 {
			if weights[i] == 0 && weights[i+1] == 0 {
				return weights[:i]
			}
		}
	}
	return weights
}
