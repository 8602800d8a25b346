//go:build linux || darwin

package doctest

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

// A tree is the project's files, by their paths from the root.
type tree struct{ fs.FS }

var project = tree{os.DirFS(root)}

func (tr tree) read(name string) string {
	content, _ := fs.ReadFile(tr, name) // a file that has gone holds nothing
	return string(content)
}

func (tr tree) files() (names []string) {
	_ = fs.WalkDir(tr, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // another test's scratch file, since removed
		case slices.Contains([]string{".git", "bin", "dist"}, name):
			return fs.SkipDir
		case entry.Type().IsRegular():
			names = append(names, name)
		}
		return nil
	})
	return names
}

func (tr tree) pages() (pages []page) {
	for _, name := range tr.files() {
		if path.Ext(name) == ".md" {
			pages = append(pages, parse(name, tr.read(name)))
		}
	}
	return pages
}

type place struct {
	page string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.page, p.line) }

type block struct {
	place
	language, code string
}

type link struct {
	place
	target string
}

type page struct {
	blocks  []block
	links   []link
	anchors []string
}

var (
	fence       = regexp.MustCompile("^[\\s>]*(```+|~~~+)\\s*(\\S*)")
	heading     = regexp.MustCompile(`^#{1,6} +(.*)`)
	codeSpan    = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	notInAnchor = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN_ -]`)
)

func parse(name, text string) (p page) {
	var openedBy string
	for i, line := range strings.Split(text, "\n") {
		at, marks := place{name, i + 1}, fence.FindStringSubmatch(line)
		switch {
		case openedBy == "" && marks != nil:
			openedBy = marks[1]
			p.blocks = append(p.blocks, block{place: at, language: marks[2]})
		case openedBy == "":
			p.readProse(at, line)
		case marks != nil && strings.HasPrefix(marks[1], openedBy):
			openedBy = ""
		default:
			p.blocks[len(p.blocks)-1].code += line + "\n"
		}
	}
	return p
}

func (p *page) readProse(at place, line string) {
	for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
		p.links = append(p.links, link{at, match[1] + match[2]})
	}
	if title := heading.FindStringSubmatch(line); title != nil {
		// GitHub's rule, by which a repeated heading gets a number.
		plain := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(strings.TrimSpace(title[1])), ""), " ", "-")
		anchor := plain
		for n := 1; slices.Contains(p.anchors, anchor); n++ {
			anchor = fmt.Sprint(plain, "-", n)
		}
		p.anchors = append(p.anchors, anchor)
	}
}

func (tr tree) follow(l link) error {
	u, err := url.Parse(l.target)
	if err != nil || u.Scheme != "" {
		return err
	}
	name := l.page
	if u.Path != "" {
		name = path.Join(path.Dir(l.page), u.Path)
	}
	if _, err := fs.Stat(tr, name); err != nil {
		return fmt.Errorf("there is no file %s", name)
	}
	if u.Fragment != "" && !slices.Contains(parse(name, tr.read(name)).anchors, u.Fragment) {
		return fmt.Errorf("%s has no heading #%s", name, u.Fragment)
	}
	return nil
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	for _, p := range project.pages() {
		for _, l := range p.links {
			if err := project.follow(l); err != nil {
				t.Errorf("%s: %v", l.place, err)
			}
		}
	}
}
