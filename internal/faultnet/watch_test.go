package faultnet

import (
	"encoding/binary"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func inPieces(t *rapid.T, data []byte, see filter) (passed []byte, ended bool) {
	for len(data) > 0 && !ended {
		n := rapid.IntRange(1, len(data)).Draw(t, "read")
		var pass []byte
		pass, ended = see(data[:n])
		passed, data = append(passed, pass...), data[n:]
	}
	return passed, ended
}

func TestWatchIgnoresHowReadsAreSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var proxy Proxy
		proxy.DropCommitReply([]byte("needle"))
		watch := &commitWatch{armed: &proxy.trap}
		inPieces(t, []byte("hay needle hay"), watch.request)

		before := []byte("NR\x00\x00\x00\x04")
		for _, row := range rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "rows") {
			row = append(row, commitComplete...) // as a user's data, which is no reply
			before = slices.Concat(binary.BigEndian.AppendUint32(append(before, 'D'), uint32(4+len(row))), row)
		}
		passed, ended := inPieces(t, slices.Concat(before, []byte(commitComplete+readyAndIdle)), watch.reply)
		if !ended || !slices.Equal(passed, before) {
			t.Fatalf("passed %q (ended: %v), want %q", passed, ended, before)
		}
	})
}
