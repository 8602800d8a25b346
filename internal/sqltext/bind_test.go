package sqltext

import (
	"cmp"
	"strings"
	"testing"
)

func TestBind(t *testing.T) {
	for _, c := range []struct {
		dialects         []Dialect
		sql, want, names string // an empty want means unchanged
	}{
		{both, "\uFEFFVALUES (@b, @a, @b, @B, @größe_2)", "VALUES ($1, $2, $1, $3, $4)", "b a B größe_2"},
		{both, "a=@x AND b<>+@y AND c < @x AND d<<@y>@x LIMIT@n", "a=$1 AND b<>+$2 AND c < $1 AND d<<$2>$1 LIMIT $3", "x y n"},
		{both, `'@a $1 ?' "@b" a$1 /* @c */ -- @d`, "", ""},
		{postgres, "a @> b, a<@b, a@@b, a @? b, @ x, @1, a^@b, @-@p, a ? b, a[1:n], $$@x$$, E'\\'@x'", "", ""},
		{postgres, "@x::bigint, a@>@y, a<@@y, a@@@y, a[@x:@y]", "$1::bigint, a@>$2, a<@$2, a@@$2, a[$1:$2]", "x y"},
		{sqlite, "a<@x, [@y], `@z`", "a<$1, [@y], `@z`", "x"},
	} {
		for _, d := range c.dialects {
			bound, names, err := Bind(d, c.sql)
			if err != nil || bound != cmp.Or(c.want, c.sql) || strings.Join(names, " ") != c.names {
				t.Errorf("Bind(%d, %q) = %q, %q, %v", d, c.sql, bound, names, err)
			}
		}
	}
}

func TestBindRefuses(t *testing.T) {
	for _, c := range []struct {
		dialects []Dialect
		want     string
		texts    []string
	}{
		{both, "use @name", []string{"SELECT @a, $1"}},
		{sqlite, "use @name", []string{"?", "?2", ":x", "$x", "#x", "@", "@1", "@x::text", "@x(1)"}},
		{both, "unclosed string on line 2", []string{"SELECT @a,\n'b"}},
		{both, "NUL", []string{"SELECT \x00"}},
	} {
		for _, d := range c.dialects {
			for _, sql := range c.texts {
				if _, _, err := Bind(d, sql); err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("Bind(%d, %q) = %v, want %q", d, sql, err, c.want)
				}
			}
		}
	}
}
