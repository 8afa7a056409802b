// Package images lists the machine images that the sandbox's nodes boot from.
package images

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// Image is an AMI. It has the same ID in every account and region.
type Image struct {
	ID, Name string
	// Kubernetes is the minor of its kubelet. It is empty if the image's name does not reveal it.
	Kubernetes string
	OS         string
	// Architecture is x86_64 or arm64.
	Architecture string
	// Owner is the account of a public image. Any other image belongs to the caller's account.
	Owner string
	// Parameter is the public SSM parameter that names it, if one does.
	Parameter string
}

const (
	eksAccount          = "602401143452"
	bottlerocketAccount = "651937483462"
	al2023              = "Amazon Linux 2023"
)

var allImages = listImages()

func listImages() []Image {
	found := []Image{Unversioned(1), Unversioned(2)}
	for minor := 28; minor <= 40; minor++ {
		version := fmt.Sprintf("1.%d", minor)
		found = append(found, Custom(version), Optimized(version), optimized(version, "arm64"),
			bottlerocket(version, "x86_64", "x86_64"), bottlerocket(version, "arm64", "aarch64"))
		found = append(found, windowsImages(version)...)
		if minor <= 32 {
			found = append(found, al2(version, "x86_64", ""), al2(version, "arm64", "-arm64"))
		}
	}
	return found
}

func withName(name string, image Image) Image {
	image.Name = name
	image.ID = fmt.Sprintf("ami-0%.8x", sha256.Sum256([]byte(name)))
	return image
}

// Optimized returns the EKS-optimized image of a minor.
func Optimized(version string) Image { return optimized(version, "x86_64") }

func optimized(version, arch string) Image {
	return withName("amazon-eks-node-al2023-"+arch+"-standard-"+version+"-v20261201", Image{
		Kubernetes: version, OS: al2023, Architecture: arch, Owner: eksAccount,
		Parameter: "/aws/service/eks/optimized-ami/" + version + "/amazon-linux-2023/" + arch +
			"/standard/recommended/image_id",
	})
}

func al2(version, arch, variant string) Image {
	return withName("amazon-eks"+variant+"-node-"+version+"-v20251126", Image{
		Kubernetes: version, OS: "Amazon Linux 2", Architecture: arch, Owner: eksAccount,
		Parameter: "/aws/service/eks/optimized-ami/" + version + "/amazon-linux-2" + variant + "/recommended/image_id",
	})
}

func bottlerocket(version, arch, archInName string) Image {
	return withName("bottlerocket-aws-k8s-"+version+"-"+archInName+"-v1.70.0-59b0684a", Image{
		Kubernetes: version, OS: "Bottlerocket OS", Architecture: arch, Owner: bottlerocketAccount,
		Parameter: "/aws/service/bottlerocket/aws-k8s-" + version + "/" + arch + "/latest/image_id",
	})
}

// Custom returns a company's own image of a minor.
func Custom(version string) Image {
	return withName("acme-node-"+version, Image{Kubernetes: version, OS: al2023, Architecture: "x86_64"})
}

// Unversioned returns build 1 or 2 of a company's own image whose name does not reveal its minor.
func Unversioned(build int) Image {
	return Image{
		ID: fmt.Sprintf("ami-%017x", 0xc056f+build), Name: fmt.Sprintf("acme-base-%d", build), OS: al2023,
		Architecture: "x86_64",
	}
}

// Find looks an image up by ID or name.
func Find(idOrName string) (Image, bool) {
	return find(func(image Image) bool { return image.ID == idOrName || image.Name == idOrName })
}

func find(selects func(Image) bool) (Image, bool) {
	if i := slices.IndexFunc(allImages, selects); i >= 0 {
		return allImages[i], true
	}
	return Image{}, false
}
