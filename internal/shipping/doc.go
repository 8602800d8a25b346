// Package shipping has dist.sh, which `make dist` runs, and tests that install Onceward in each way
// that docs/install.md describes.
package shipping
