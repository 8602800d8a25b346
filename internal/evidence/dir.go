package evidence

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// The files of a Dir that are not records.
const (
	ManifestFile = "manifest.json"
	ReportFile   = "report.html"
)

// Summary is what the caller says about a whole set of runs.
type Summary struct {
	Title string `json:"title"`
	// Method says how the runs were judged.
	Method string `json:"method,omitempty"`
	// Command repeats the runs.
	Command  string            `json:"command"`
	Versions map[string]string `json:"versions"`
	Settings map[string]string `json:"settings"`
	// Totals are the headline figures, and Findings the sentences that go with them.
	Totals    []Total  `json:"totals,omitempty"`
	Findings  []string `json:"findings,omitempty"`
	NotTested []string `json:"not_tested"`
}

// Total is a headline figure.
type Total struct {
	What  string `json:"what"`
	Count int64  `json:"count"`
}

// Manifest describes a sealed Dir.
type Manifest struct {
	Summary
	Platform string    `json:"platform"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	Passed   bool      `json:"passed"`
	Verdicts Tally     `json:"verdicts"`
	// Files has the SHA-256 of every other file.
	Files map[string]string `json:"files"`
	// SHA256 is the hash of the manifest's own bytes, with zeros in this value's place.
	SHA256 string `json:"sha256"`
}

var blankHash = strings.Repeat("0", 2*sha256.Size)

// A Dir is a directory that is being filled with evidence. It is safe for concurrent use.
type Dir struct {
	path    string
	started time.Time

	mu    sync.Mutex
	files map[string]string
}

// Create makes the directory, or takes an empty one. Earlier evidence is never overwritten.
func Create(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty: name a new or empty directory", path)
	}
	return &Dir{path: path, started: time.Now().UTC(), files: map[string]string{}}, nil
}

// Add writes a record, as soon as its run has ended.
func (d *Dir) Add(r Record) error {
	data, err := encode(r)
	if err != nil {
		return err
	}
	return d.write(r.Slug()+".json", data)
}

// Seal writes the report, which shows the records in the order given, and the manifest.
func (d *Dir) Seal(s Summary, records []Record) error {
	s.Command, s.Settings = Redact(s.Command), maps.Clone(s.Settings)
	for name, value := range s.Settings {
		s.Settings[name] = Redact(value)
	}
	tally := Count(records)
	m := Manifest{
		Summary: s, Started: d.started, Finished: time.Now().UTC(), Passed: tally.Passed(), Verdicts: tally,
		Platform: fmt.Sprintf("%s/%s, %d CPUs", runtime.GOOS, runtime.GOARCH, runtime.NumCPU()),
		Files:    d.files, SHA256: blankHash,
	}
	page, err := render(m, records)
	if err != nil {
		return err
	}
	if err := d.write(ReportFile, page); err != nil {
		return err
	}
	blank, err := encode(m)
	if err != nil {
		return err
	}
	return d.write(ManifestFile, bytes.Replace(blank, hashMember(blankHash), hashMember(hash(blank)), 1))
}

func (d *Dir) write(name string, data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files[name] != "" {
		return fmt.Errorf("two files of evidence are named %s", name)
	}
	d.files[name] = hash(data)
	return os.WriteFile(filepath.Join(d.path, name), data, 0o666)
}

// Verify returns the manifest of a sealed directory, or an error that names each file that was
// changed, added or removed. It cannot tell a manifest that was written anew from the first.
func Verify(path string) (*Manifest, error) {
	dir := os.DirFS(path)
	data, err := fs.ReadFile(dir, ManifestFile)
	if err != nil {
		return nil, fmt.Errorf("%s holds no sealed evidence: %w", path, err)
	}
	var m Manifest
	if err := json.Unmarshal(data, &m); err != nil || hash(bytes.Replace(data, hashMember(m.SHA256), hashMember(blankHash), 1)) != m.SHA256 {
		return nil, fmt.Errorf("%q was changed", ManifestFile)
	}
	entries, err := fs.ReadDir(dir, ".")
	if err != nil {
		return nil, err
	}
	var faults []error
	missing := maps.Clone(m.Files)
	for _, entry := range entries {
		if name := entry.Name(); name != ManifestFile {
			faults = append(faults, verifyFile(dir, entry, m.Files[name]))
			delete(missing, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		faults = append(faults, fmt.Errorf("%q was removed", name))
	}
	return &m, errors.Join(faults...)
}

func verifyFile(dir fs.FS, entry fs.DirEntry, want string) error {
	if want == "" {
		return fmt.Errorf("%q was added", entry.Name())
	}
	if entry.Type().IsRegular() {
		if data, err := fs.ReadFile(dir, entry.Name()); err != nil || hash(data) == want {
			return err
		}
	}
	return fmt.Errorf("%q was changed", entry.Name())
}

func hashMember(hash string) []byte { return []byte("\n  \"sha256\": \"" + hash + `"`) }

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func encode[T Record | Manifest](value T) ([]byte, error) {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(data, '\n'), err
}
