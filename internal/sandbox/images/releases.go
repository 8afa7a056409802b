package images

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
)

// release identifies an image release: EKS's by date, and Bottlerocket's by the N of its version 1.N.
type release struct {
	date         string
	bottlerocket int
}

// firstReleases holds each minor's first release, close to AWS's real ones. Later minors have only the newest release.
var firstReleases = map[string]release{
	"1.28": {"20230926", 15}, "1.29": {"20240117", 17}, "1.30": {"20240522", 20}, "1.31": {"20240924", 22},
	"1.32": {"20250123", 30}, "1.33": {"20250519", 39}, "1.34": {"20250930", 47},
	"1.35": {"20260114", 53}, "1.36": {"20260529", 61}, "1.37": {"20260930", 66},
}

var (
	newestRelease = release{"20261201", 70}

	datedParameter     = regexp.MustCompile(`^(.+/)(amazon-eks-[\w.-]+-v)(\d{8})/image_id$`)
	numberedParameter  = regexp.MustCompile(`^(/aws/service/bottlerocket/.+/)1\.(\d+)\.\d+/image_id$`)
	bottlerocketNumber = regexp.MustCompile(`-v1\.\d+\.\d+-`)
)

// FindByParameter returns the image that a public SSM parameter names: the newest of its kind, or one release. Every
// date and number from a minor's first release to its newest counts as a release.
func FindByParameter(parameter string) (Image, bool) {
	if match := datedParameter.FindStringSubmatch(parameter); match != nil {
		newest, found := FindByParameter(match[1] + "recommended/image_id")
		last, sameKind := strings.CutPrefix(newest.Name, match[2])
		date := match[3]
		released := FirstReleaseDate(newest.Kubernetes) <= date && date <= last
		return withName(match[2]+date, newest), found && sameKind && released
	}
	if match := numberedParameter.FindStringSubmatch(parameter); match != nil {
		newest, found := FindByParameter(match[1] + "latest/image_id")
		number, _ := strconv.Atoi(match[2]) // too many digits give no release
		name := bottlerocketNumber.ReplaceAllString(newest.Name, "-v1."+match[2]+".0-")
		released := firstRelease(newest.Kubernetes).bottlerocket <= number && number <= newestRelease.bottlerocket
		return withName(name, newest), found && released
	}
	return find(func(image Image) bool { return image.Parameter == parameter })
}

// FirstReleaseDate returns the date of a minor's first EKS-optimized image, as in 20250519.
func FirstReleaseDate(version string) string { return firstRelease(version).date }

func firstRelease(version string) release {
	if first, known := firstReleases[version]; known {
		return first
	}
	return newestRelease
}

// windowsImages returns a minor's Windows Server Core images.
func windowsImages(version string) (found []Image) {
	years := []string{"2019", "2022"}
	if catalog.Minor(version) >= 35 {
		years = append(years, "2025")
	}
	for _, year := range years {
		name := "Windows_Server-" + year + "-English-Core-EKS_Optimized-" + version
		found = append(found, withName(name+"-2026.12.01", Image{
			Kubernetes: version, OS: "Windows Server " + year + " Datacenter", Architecture: "x86_64",
			Owner:     eksAccount,
			Parameter: "/aws/service/ami-windows-latest/" + name + "/image_id",
		}))
	}
	return found
}
