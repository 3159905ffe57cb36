package ids

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/idgen"
)

// Names lists what an id: setting may name: the entries, then the built-in schemes.
func Names(named map[string]idgen.Spec) []string {
	return append(slices.Sorted(maps.Keys(named)), idgen.Types()...)
}

// Entry returns an entry of the ids: section, with the defaults that its name gives.
func Entry(name string, named map[string]idgen.Spec) (spec idgen.Spec, ok bool) {
	spec, ok = named[name]
	if spec.Type == "" && spec.Generator == nil && slices.Contains(idgen.Types(), name) {
		spec.Type = name
	}
	if ok && spec.Type == "sequence" {
		spec.Name = cmp.Or(spec.Name, name)
	}
	return spec, ok
}

// resolve returns the Spec that an id: setting stands for: an entry, or else a
// built-in scheme with its defaults.
func resolve(name string, named map[string]idgen.Spec) (idgen.Spec, error) {
	spec, ok := Entry(name, named)
	if !ok && spec.Type == "" {
		return spec, fmt.Errorf("unknown id %q: define it under ids:, or use one of %s", name, strings.Join(Names(named), ", "))
	}
	return spec, spec.Validate()
}

// ServerDSNs returns the ticket servers with each database alias replaced by its DSN.
func ServerDSNs(servers []string, dsns map[string]string) []string {
	var resolved []string
	for _, server := range servers {
		resolved = append(resolved, cmp.Or(dsns[server], server))
	}
	return resolved
}

// ParseEpoch reads the epoch setting, in the config or on the command line.
func ParseEpoch(s string) (time.Time, error) {
	// A year, a date without dashes or Unix seconds would pass for a moment in the early 1970s.
	const leastMillis = 100_000_000_000
	if millis, err := strconv.ParseInt(s, 10, 64); err == nil && (millis == 0 || millis >= leastMillis) {
		return time.UnixMilli(millis), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write a time such as 2020-01-01T00:00:00Z, a date in UTC, or Unix milliseconds (not seconds)")
}
