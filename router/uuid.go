package router

import "github.com/google/uuid"

// uuidKey is a key of MariaDB's UUID type. Its normal form is the 16 bytes in written order.
type uuidKey struct{}

func (uuidKey) family() string { return "uuid" }

func (uuidKey) fitsIn(domain) bool { return true }

func (u uuidKey) find(v any) (position, bool) { return u.store(v) }

// store gives up on []byte, which is read as text when bound and as bytes when interpolated.
func (uuidKey) store(v any) (position, bool) {
	var id uuid.UUID
	var err error
	switch x := v.(type) {
	case string:
		if len(x) != 32 && len(x) != 36 { // MariaDB knows no braces or urn:
			return position{}, false
		}
		id, err = uuid.Parse(x)
	case Hex:
		id, err = uuid.FromBytes(x)
	default:
		return position{}, false
	}
	// Some releases reject these combinations of version and variant.
	if err != nil || id[6] >= 0x80 && id[8] <= 0x80 {
		return position{}, false
	}
	if id == uuid.Nil {
		return position{}, true
	}
	return bytesPosition(id[:]), true
}
