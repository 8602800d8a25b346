// Package doctest has only tests, which keep the project's Markdown true.
//
// Every relative link must lead to a file, and to a heading if it names one. Every fenced block must be
// one of these:
//
//   - Marked "text", which is for output.
//   - An excerpt, indentation aside, of a file that a test compiles or runs. A line with only
//     "// ...", "-- ..." or "# ..." skips ahead.
//   - TOML that loads as a config.
//   - Listed in run_test.go, which runs it as written.
//   - Listed in unrun_test.go, with the reason why no test can run it.
package doctest
