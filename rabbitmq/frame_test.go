package rabbitmq

import (
	"bytes"
	"encoding/binary"
	"testing"

	"pgregory.net/rapid"
)

func TestTamingOnlyRelabelsContainers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.SliceOf(rapid.SampledFrom([]byte("\x00\x00\x00\x00\x01\x05\xffFFAASVlDt"))).Draw(t, "fields")
		payload := binary.BigEndian.AppendUint16(make([]byte, flagsOffset), flagHeaders|rapid.Uint16().Draw(t, "flags"))
		payload = append(binary.BigEndian.AppendUint32(payload, uint32(len(fields))), fields...)
		payload = payload[:len(payload)-rapid.IntRange(0, len(payload)).Draw(t, "missing")]
		before := bytes.Clone(payload)
		tameHeaders(payload)
		for i, was := range before {
			if now := payload[i]; now != was && (now != 'x' || was != 'F' && was != 'A') {
				t.Fatalf("byte %d went from %q to %q", i, was, now)
			}
		}
	})
}
