// Package mysqltest tests against real servers. It starts throwaway MySQL or
// MariaDB servers on loopback ([Shared], [Start], [Launch]), injects faults
// between them and a client ([Network]), and compares the driver with one plain
// MySQL that holds the same rows ([World], [RunSuite]).
//
// It does not import the driver, so every package's tests may use it. A test
// that builds a World imports the driver itself.
package mysqltest
