// Package buildinfo says which build is running.
package buildinfo

import "runtime/debug"

// version is set by the Makefile, with -X.
var version string

// Version is the release, the commit, or "dev".
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
