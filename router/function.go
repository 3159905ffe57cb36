package router

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// The rules of other sharding tools. A key that a tool rejects is in none of
// its tables, so each rule is free to give it a shard.
const (
	byGorm             = "gorm"
	bySphereMod        = "shardingsphere-mod"
	bySphereHashMod    = "shardingsphere-hash-mod"
	byKingshardHash    = "kingshard-hash"
	byGaeaHash         = "gaea-hash"
	byGaeaMod          = "gaea-mod"
	byOctilleryModulo  = "octillery-modulo"
	byOctilleryHashmap = "octillery-hashmap"
)

// Methods lists the built-in values of [Rule.By].
func Methods() []string {
	return []string{
		byHash, byMod, byRange, byTime, byGorm, bySphereMod, bySphereHashMod,
		byKingshardHash, byGaeaHash, byGaeaMod, byOctilleryModulo, byOctilleryHashmap,
	}
}

// A function computes a shard from a key as it is stored.
type function struct {
	ofInteger func(p position, shards int) int
	ofString  func(s string, shards int) int // nil if it takes integers only
}

func (r *Rule) function() function {
	switch r.By {
	case byMod:
		return function{ofInteger: position.remainder}
	case byGorm:
		return function{position.remainder, gormString}
	case bySphereMod:
		return function{signedRemainder, sphereString}
	case bySphereHashMod:
		return javaFunction(r.JavaType)
	case byKingshardHash, byGaeaHash:
		return function{unsignedRemainder, kingshardString}
	case byGaeaMod:
		return function{absoluteRemainder, gaeaString}
	case byOctilleryModulo:
		return function{ofInteger: signedRemainder}
	case byOctilleryHashmap:
		return function{ofInteger: octillerySlot}
	}
	return function{
		func(p position, shards int) int { return r.Func(p.integer(), shards) },
		func(s string, shards int) int { return r.Func(s, shards) },
	}
}

// suffix is the default pattern of what follows the table's name.
func (r *Rule) suffix() string {
	switch r.By {
	case byGorm:
		// It counts the digits of the number of shards, not of the last shard's.
		return fmt.Sprintf("_%%0%dd", len(strconv.Itoa(r.Shards)))
	case byKingshardHash, byGaeaHash, byGaeaMod:
		return "_%04d"
	case byOctilleryModulo, byOctilleryHashmap:
		return ""
	}
	return "_%d"
}

func signedRemainder(p position, shards int) int { return signedPosition(p.signed()).remainder(shards) }

func unsignedRemainder(p position, shards int) int { return position{bits: p.bits}.remainder(shards) }

func absoluteRemainder(p position, shards int) int {
	return position{bits: signedPosition(p.signed()).magnitude()}.remainder(shards)
}

func checksum(s string) position { return position{bits: uint64(crc32.ChecksumIEEE([]byte(s)))} }

func gormString(s string, shards int) int {
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return signedPosition(n).remainder(shards)
	}
	return checksum(s).remainder(shards)
}

func kingshardString(s string, shards int) int {
	if n, err := strconv.ParseUint(s, 10, 64); err == nil {
		return position{bits: n}.remainder(shards)
	}
	return checksum(s).remainder(shards)
}

func gaeaString(s string, shards int) int {
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return absoluteRemainder(signedPosition(n), shards)
	}
	return 0
}

func sphereString(s string, shards int) int {
	if n, ok := new(big.Int).SetString(s, 10); ok {
		return int(n.Mod(n, big.NewInt(int64(shards))).Int64())
	}
	return 0
}

func octillerySlot(p position, shards int) int {
	const slots = 1023
	return checksum(strconv.FormatInt(p.signed(), 10)).remainder(slots) / (slots/shards + 1)
}

func (r *Rule) normalizeJavaType() error {
	types := []string{"Integer", "Long", "BigInteger", "BigDecimal", "String"}
	switch i := slices.IndexFunc(types, func(t string) bool { return strings.EqualFold(t, r.JavaType) }); {
	case r.By != bySphereHashMod && r.JavaType != "":
		return errors.New("javaType is for by: " + bySphereHashMod + "; remove it")
	case r.By != bySphereHashMod:
	case i < 0:
		return fmt.Errorf("HASH_MOD depends on the Java class of the key that the application bound; set javaType to one of %s", strings.Join(types, ", "))
	default:
		r.JavaType = types[i]
	}
	return nil
}

// javaFunction is the remainder of the absolute value of a class's hashCode.
func javaFunction(class string) function {
	slot := func(hash int32, shards int) int { return absoluteRemainder(signedPosition(int64(hash)), shards) }
	f := function{ofInteger: func(p position, shards int) int { return slot(integerHashCode(class, p), shards) }}
	if class == "String" {
		f.ofString = func(s string, shards int) int { return slot(stringHashCode(s), shards) }
	}
	return f
}

func integerHashCode(class string, p position) int32 {
	switch class {
	case "Integer":
		return int32(p.bits)
	case "Long":
		return int32(p.bits ^ p.bits>>32)
	case "String":
		return stringHashCode(fmt.Sprint(p.integer()))
	case "BigDecimal":
		return 31 * integerHashCode("BigInteger", p)
	}
	hash := 31*int32(p.magnitude()>>32) + int32(p.magnitude())
	if p.negative {
		return -hash
	}
	return hash
}

func stringHashCode(s string) (hash int32) {
	for _, unit := range utf16.Encode([]rune(s)) {
		hash = 31*hash + int32(unit)
	}
	return hash
}
