// Package mysqltest tests against real servers. It starts throwaway MySQL or
// MariaDB servers on loopback ([Shared], [Start], [Launch]) and injects network
// faults between them and a client.
//
// It does not import the driver, so every package's tests may use it.
package mysqltest
