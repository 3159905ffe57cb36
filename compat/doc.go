// Package compat shows that ORMs and migration tools work unchanged. Each
// directory NAMEapp is an application, which the tests run on one plain database
// and on shards. It is a module of its own to keep these tools out of the
// driver's requirements.
package compat
