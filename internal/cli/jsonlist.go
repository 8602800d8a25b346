package cli

import (
	"fmt"
	"io"
)

// jsonList writes a JSON object whose first member is a list, as the items come.
type jsonList struct {
	out       io.Writer
	separator string
}

// startList begins the object if the terminal answers in JSON.
func (t *Terminal) startList(name string) *jsonList {
	if t.JSON {
		fmt.Fprintf(t.Out, `{%q:[`, name)
	}
	return &jsonList{out: t.Out}
}

func (l *jsonList) add(item any) error {
	text, err := encode(item)
	fmt.Fprint(l.out, l.separator, text)
	l.separator = ","
	return err
}

// end closes the object after its other members.
func (l *jsonList) end(members string, values ...any) {
	fmt.Fprintf(l.out, "],"+members+"}\n", values...)
}
