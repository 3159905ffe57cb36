package tabledef

import (
	"reflect"
	"testing"
)

const printed = "CREATE TABLE `t` (\n" +
	"  `a``b` int unsigned NOT NULL AUTO_INCREMENT,\n" +
	"  `c` varchar(9) COLLATE utf8mb4_bin DEFAULT 'x, (\\\\' /*!80023 INVISIBLE */ COMMENT 'DEFAULT',\n" +
	"  PRIMARY KEY (`a``b`),\n" +
	"  UNIQUE KEY `u` (`c`(3) DESC,(lower(`c`))) /*!80000 INVISIBLE */,\n" +
	"  CONSTRAINT `k` FOREIGN KEY (`c`) REFERENCES `d`.`p` (`e`) ON DELETE SET NULL ON UPDATE CASCADE,\n" +
	"  CONSTRAINT `n` CHECK ((`c` <> _utf8mb4'')) /*!80016 NOT ENFORCED */\n" +
	") ENGINE=InnoDB AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci COMMENT='it''s'"

func TestParse(t *testing.T) {
	def, err := Parse(printed, false)
	if err != nil {
		t.Fatal(err)
	}
	if c := def.Column("A`B"); c.Type != "int unsigned" || !c.NotNull || !c.AutoIncrement || c.Collation != "" {
		t.Errorf("the first column is %+v", c)
	}
	if c := def.Column("c"); *c.Constant != `x, (\` || c.Collation != "utf8mb4_bin" {
		t.Errorf("the second column is %+v", c)
	}
	parts := []Part{{Column: "c", Prefix: 3, Descending: true}, {Expression: "lower(`c`)"}}
	if x := def.Index("u"); !x.Unique() || x.Ordered || !reflect.DeepEqual(x.Parts, parts) {
		t.Errorf("the key is %+v", x)
	}
	key := ForeignKey{"k", []string{"c"}, []string{"e"}, "d", "p", "CASCADE", "SET NULL"}
	if !reflect.DeepEqual(*def.ForeignKey("k"), key) {
		t.Errorf("the foreign key is %+v", def.ForeignKeys)
	}
	if def.Options != "ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci COMMENT='it''s'" || def.Comment != "'it''s'" {
		t.Errorf("the options are %s", def.Options)
	}
	if again, err := Parse("CREATE TABLE `t` "+def.Body(), false); err != nil || !reflect.DeepEqual(again, def) {
		t.Errorf("printing changes the definition to %+v (%v)", again, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(printed, false)
	f.Add("CREATE TABLE t (`a` bit DEFAULT b'1', KEY, CONSTRAINT a FOREIGN, `b`) AUTO_INCREMENT=", true)
	f.Fuzz(func(t *testing.T, sql string, mariaDB bool) {
		if def, err := Parse(sql, mariaDB); err == nil && def.Body() != def.Clone().Body() {
			t.Errorf("a clone of %q differs", sql)
		}
	})
}
