package cli

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// maxRecord bounds a CSV record, which a quote that is never closed would stretch to the file's end.
const maxRecord = 16 << 20

const exportAdvice = "use --sql, or export CSV with a header (psql --csv) and name its --column"

var (
	errNotOneKey = errors.New("it has a separator or an escape, so it may not be one key")
	errRounded   = errors.New("it looks like a number that a spreadsheet has rounded")

	roundedNumber = regexp.MustCompile(`^\d([.,]\d+)?E\+\d+$`)
)

// record is a CSV record that is not blank.
type record struct {
	line   int
	fields []string
}

// separator is the one with which the header has the column: spreadsheets choose by their locale.
func separator(text *bufio.Reader, column string) rune {
	start, _ := text.Peek(text.Size()) // a failure comes again at the next read
	for _, comma := range ",;\t" {
		in := csv.NewReader(bytes.NewReader(start))
		in.Comma, in.FieldsPerRecord = comma, -1
		header, err := in.Read()
		for err == nil && blank(header) {
			header, err = in.Read()
		}
		if err == nil && slices.ContainsFunc(header, named(column)) {
			return comma
		}
	}
	return ','
}

// named matches a header's field, which people retype.
func named(column string) func(string) bool {
	return func(field string) bool { return strings.EqualFold(strings.TrimSpace(field), strings.TrimSpace(column)) }
}

func blank(fields []string) bool { return strings.TrimSpace(strings.Join(fields, "")) == "" }

// readRecords ends at a misplaced quote, after which nobody can tell where a record begins.
func readRecords(r io.Reader, column string) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		text := bufio.NewReaderSize(asText(r), 64<<10)
		limited := &io.LimitedReader{R: text}
		in := csv.NewReader(limited)
		if in.FieldsPerRecord = -1; column != "" {
			in.Comma = separator(text, column)
		}
		for {
			limited.N = maxRecord
			fields, err := in.Read()
			switch {
			case limited.N == 0:
				err = fmt.Errorf("a record is over %d MiB, or a quote is not closed", maxRecord>>20)
			case errors.Is(err, io.EOF):
				return
			}
			if err != nil {
				yield(record{}, err)
				return
			}
			fields[0] = strings.TrimPrefix(fields[0], "\ufeff") // files that were joined have a mark inside
			line, _ := in.FieldPos(0)
			if !blank(fields) && !yield(record{line, fields}, nil) {
				return
			}
		}
	}
}

// readFile yields a file's keys. It guesses nothing, because a key that is misread or taken for a
// header leaves its message free to be applied again.
func (in Import) readFile(r io.Reader) iter.Seq2[foundKey, error] {
	return func(yield func(foundKey, error) bool) {
		var pick func(record) foundKey
		for rec, err := range readRecords(r, in.Column) {
			if err == nil && pick == nil {
				if pick, err = in.layout(rec); err == nil && in.Column != "" {
					continue
				}
			}
			if err != nil {
				yield(foundKey{}, err)
				return
			}
			if !yield(pick(rec), nil) {
				return
			}
		}
	}
}

// layout learns from the first record how to take the key from each.
func (in Import) layout(first record) (func(record) foundKey, error) {
	// The reader has made LF of every CRLF.
	if strings.Contains(strings.Join(first.fields, ""), "\r") {
		return nil, errors.New("the lines end with CR alone: save the file with LF or CRLF")
	}
	if in.Column == "" {
		if key := soleKey(first); key.invalid != nil {
			return nil, fmt.Errorf("line %d is %.80q, and %w: %s", key.number, key.value, key.invalid, exportAdvice)
		}
		return soleKey, nil
	}
	column := slices.IndexFunc(first.fields, named(in.Column))
	if column < 0 || slices.ContainsFunc(first.fields[column+1:], named(in.Column)) {
		return nil, fmt.Errorf("the first line must be a header with one column %q, and has %.80q",
			in.Column, first.fields[:min(len(first.fields), 20)])
	}
	return func(rec record) foundKey {
		if len(rec.fields) != len(first.fields) {
			return rec.refuse(fmt.Errorf("it has %s, and the header has %d", Count(len(rec.fields), "column"), len(first.fields)))
		}
		return rec.key(column)
	}, nil
}

// soleKey refuses what psql and spreadsheets put between columns, and the escapes of COPY's text format.
func soleKey(rec record) foundKey {
	if len(rec.fields) > 1 || strings.ContainsAny(rec.fields[0], ";|\\\t\r\n") {
		return rec.refuse(errNotOneKey)
	}
	return rec.key(0)
}

func (rec record) key(column int) foundKey {
	// The clone lets go of the rest of the record.
	key := foundKey{number: rec.line, value: strings.Clone(rec.fields[column])}
	switch {
	case padded(key.value):
		key.invalid = errPadded
	case roundedNumber.MatchString(key.value):
		key.invalid = errRounded
	}
	return key
}

func (rec record) refuse(why error) foundKey {
	return foundKey{rec.line, strings.Join(rec.fields, ","), why}
}
