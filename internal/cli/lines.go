package cli

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onceward/onceward/internal/jsondoc"
)

// asText drops a byte-order mark, and decodes the UTF-16 that one announces.
func asText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// line is a line that is not blank.
type line struct {
	// number counts from 1, as an editor does.
	number int
	// text has no white space around it. It is nil if the line is over the limit.
	text []byte
}

// readLines yields the lines of a JSON Lines file, holding little more than limit bytes at a time.
// A line that a failure to read has cut short is not yielded.
func readLines(r io.Reader, limit int) iter.Seq2[line, error] {
	const surroundings = 4096
	return func(yield func(line, error) bool) {
		in := bufio.NewReaderSize(asText(r), limit+surroundings)
		for number := 1; ; number++ {
			text, err := in.ReadSlice('\n')
			text = bytes.Trim(jsondoc.Trim(text), " \t\r\n") // files that were joined have a mark inside
			long := len(text) > limit
			for ; errors.Is(err, bufio.ErrBufferFull); long = true {
				_, err = in.ReadSlice('\n')
			}
			more := true
			switch {
			case err != nil && !errors.Is(err, io.EOF):
				yield(line{}, err)
			case long:
				more = yield(line{number: number}, nil)
			case len(text) > 0:
				more = yield(line{number, bytes.Clone(text)}, nil)
			}
			if !more || err != nil {
				return
			}
		}
	}
}
