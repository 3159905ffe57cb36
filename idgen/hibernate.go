package idgen

import (
	"crypto/rand"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"net"
	"time"
)

// hibernateBias is how Hibernate stores an address: it adds 128 to each signed
// byte, which is why so many of its IDs start with 4028 (192.168).
const hibernateBias = 0x80

func openHibernate(*sql.DB, Spec) (Generator, error) {
	// Hibernate's process field is the start time, which processes that start
	// together share. Ours is random, and so is the address of a host with none.
	var origin [8]byte
	rand.Read(origin[:])
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			copy(origin[:], biased(network.IP.To4()))
			break
		}
	}
	return newHibernate(time.Now, origin), nil
}

// newHibernate makes IDs in the order of Hibernate's UUIDHexGenerator: 32 bits of
// address, 32 of process, 48 of milliseconds, 16 of counter. Time and counter
// only go up, whatever the clock does.
func newHibernate(now func() time.Time, origin [8]byte) Generator {
	var last uint64
	return &local{shape: Shape{Chars: 32, Bytes: 16}, next: func() (string, error) {
		last = max(last+1, uint64(now().UnixMilli())<<16)
		var id [16]byte
		copy(id[:], origin[:])
		binary.BigEndian.PutUint64(id[8:], last)
		return hex.EncodeToString(id[:]), nil
	}}
}

func biased(ip []byte) net.IP {
	return net.IP{ip[0] ^ hibernateBias, ip[1] ^ hibernateBias, ip[2] ^ hibernateBias, ip[3] ^ hibernateBias}
}

func decodeHibernate(_ Spec, text string) ([]Field, error) {
	id, err := parseHex(text, 16)
	if err != nil {
		return nil, err
	}
	return []Field{
		timeField(int64(binary.BigEndian.Uint64(id[8:]) >> 16)),
		intField("counter", int64(binary.BigEndian.Uint16(id[14:]))),
		{"address", biased(id).String()},
		hexField("process", id[4:8]),
	}, nil
}
