package trial

import "testing"

func TestCheck(t *testing.T) {
	const (
		user1, user2, order1 = "1000000000001", "1000000000002", "1017000000000"
		a, b, c              = "2100000000000000001", "2100000000000000002", "2100000000000000003"
	)
	plain := []string{user1 + " ann", user2 + " bob", order1 + " of " + user1}
	for name, test := range map[string]struct {
		sharded []string
		same    bool
	}{
		"other IDs":            {[]string{a + " ann", b + " bob", c + " of " + a}, true},
		"one ID in two tables": {[]string{a + " ann", b + " bob", a + " of " + a}, true},
		"one ID for two rows":  {[]string{a + " ann", a + " bob", c + " of " + a}, false},
		"another parent":       {[]string{a + " ann", b + " bob", c + " of " + b}, false},
		"an unknown parent":    {[]string{a + " ann", b + " bob", c + " of " + c}, false},
		"another order":        {[]string{b + " bob", a + " ann", c + " of " + a}, false},
		"a line less":          {[]string{a + " ann", b + " bob"}, false},
		"a line more":          {[]string{a + " ann", b + " bob", c + " of " + a, a}, false},
	} {
		e := newExpectations()
		e.steps["step"] = plain
		if err := e.check("step", test.sharded); (err == nil) != test.same {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
