// Package buildinfo reports the version of the running binary.
package buildinfo

import "runtime/debug"

// version is set by the Makefile, with -X.
var version string

// Version returns the release, the commit, or "dev".
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
