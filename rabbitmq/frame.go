package rabbitmq

import "encoding/binary"

const (
	// A frame is its type, channel and size, then the payload, then one closing byte.
	framePrefix        = 7
	contentHeaderFrame = 2

	flagsOffset         = 12
	flagContentType     = 1 << 15
	flagContentEncoding = 1 << 14
	flagHeaders         = 1 << 13

	// The AMQP library reads no deeper table or array, and none with more fields.
	maxDepth  = 32
	maxFields = 8192
)

// tameHeaders relabels as a byte array, in place, each table or array of a content header that the
// library cannot read. The broker accepts those, and the library would answer by closing the
// connection at every delivery, so that one message stopped the queue. All three types are a length
// followed by bytes, so nothing moves and nothing is lost.
func tameHeaders(payload []byte) {
	if len(payload) < flagsOffset+2 {
		return
	}
	flags, rest := binary.BigEndian.Uint16(payload[flagsOffset:]), payload[flagsOffset+2:]
	for _, flag := range [...]uint16{flagContentType, flagContentEncoding} {
		if flags&flag != 0 {
			rest = skipShort(rest)
		}
	}
	if flags&flagHeaders != 0 {
		table, _, _ := cutLong(rest)
		tameFields(table, true, 0)
	}
}

// tameFields reports whether the library can now read these fields of a table (named) or an array.
func tameFields(fields []byte, named bool, depth int) bool {
	if depth > maxDepth {
		return false
	}
	for count := 0; len(fields) > 0; count++ {
		if named {
			fields = skipShort(fields)
		}
		if len(fields) == 0 || count == maxFields {
			return false
		}
		kind := &fields[0]
		value, rest, ok := cutValue(*kind, fields[1:])
		if !ok {
			return false
		}
		if (*kind == 'F' || *kind == 'A') && !tameFields(value, *kind == 'F', depth+1) {
			*kind = 'x'
		}
		fields = rest
	}
	return true
}

func cutValue(kind byte, b []byte) (value, rest []byte, ok bool) {
	switch kind {
	case 'V':
		return cut(b, 0)
	case 't', 'b', 'B':
		return cut(b, 1)
	case 's', 'u':
		return cut(b, 2)
	case 'I', 'i', 'f':
		return cut(b, 4)
	case 'D':
		return cut(b, 5)
	case 'l', 'd', 'T':
		return cut(b, 8)
	case 'S', 'x', 'A', 'F':
		return cutLong(b)
	default:
		return nil, nil, false
	}
}

func skipShort(b []byte) (rest []byte) {
	if len(b) > 0 {
		_, rest, _ = cut(b[1:], uint32(b[0]))
	}
	return rest
}

func cutLong(b []byte) (value, rest []byte, ok bool) {
	if len(b) < 4 {
		return nil, nil, false
	}
	return cut(b[4:], binary.BigEndian.Uint32(b))
}

func cut(b []byte, size uint32) (value, rest []byte, ok bool) {
	if int64(size) > int64(len(b)) {
		return nil, nil, false
	}
	return b[:size], b[size:], true
}
