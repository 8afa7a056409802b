package karpenter

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const imagesAnnotation = "eksflow.io/images"

var (
	termsPath  = []string{"spec", "amiSelectorTerms"}
	familyPath = []string{"spec", "amiFamily"}
)

// imagesRecord is the last change that eksflow made to a class's images.
type imagesRecord struct {
	Minor   api.Version `json:"minor"`
	Written ami.Terms   `json:"written"`
	// Previous is what a rollback restores. It is empty after one.
	Previous ami.Terms `json:"previous,omitempty"`
	// AddedFamily is set if eksflow wrote amiFamily, which the CRD requires where there is no alias.
	AddedFamily bool `json:"addedFamily,omitempty"`
}

// classImages is the part of an EC2NodeClass's spec that selects images.
type classImages struct {
	Terms  ami.Terms `json:"amiSelectorTerms"`
	Family string    `json:"amiFamily"`
}

// readImages returns a class's images, and eksflow's record unless somebody has changed them since.
func readImages(class *kube.Object) (images classImages, record imagesRecord, err error) {
	spec, _ := class.Object["spec"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &images); err != nil {
		return images, record, err
	}
	readable := json.Unmarshal([]byte(class.GetAnnotations()[imagesAnnotation]), &record) == nil
	if !readable || !record.Written.Equal(images.Terms) {
		record = imagesRecord{}
	}
	return images, record, nil
}

// ImagesOf returns how an EC2NodeClass selects its images.
func ImagesOf(class *kube.Object) (plan.ClassImages, error) {
	images, record, err := readImages(class)
	if images.Family == "" {
		images.Family = ami.FamilyOfAlias(images.Terms.Alias())
	}
	return plan.ClassImages{
		Terms: images.Terms, Family: images.Family, WrittenFor: record.Minor, Previous: record.Previous,
		Unfinished: kube.HasUnfinishedEdit(class), Reconciler: reconcilerOf(class, termsPath),
	}, err
}

// SetImages gives a class the images of a release, unless it has them.
func SetImages(ctx context.Context, client *kube.Client, release plan.PoolRelease) error {
	ref := api.ObjectRef{APIVersion: "karpenter.k8s.aws/v1", Kind: "EC2NodeClass", Name: release.Class}
	return client.EditKeepingOwners(ctx, ref, termsPath, func(class *kube.Object) error {
		return setImages(class, release)
	})
}

func setImages(class *kube.Object, release plan.PoolRelease) error {
	images, record, err := readImages(class)
	if err != nil || images.Terms.Equal(release.Images) {
		return err
	}
	switch {
	case release.Rollback:
		record.Previous = nil
	case record.Minor != release.To: // A corrected image for the same minor keeps the way back.
		record.Previous = images.Terms
	}
	record.Minor, record.Written = release.To, release.Images

	want := classImages{Terms: release.Images, Family: ami.FamilyOfAlias(images.Terms.Alias())}
	switch pins := release.Images.Alias() == ""; {
	case pins && images.Family == "" && want.Family != "":
		record.AddedFamily = true
		if err := unstructured.SetNestedField(class.Object, want.Family, familyPath...); err != nil {
			return err
		}
	case !pins && record.AddedFamily:
		record.AddedFamily = false
		unstructured.RemoveNestedField(class.Object, familyPath...)
	}
	kube.SetAnnotation(class, imagesAnnotation, string(plan.MustEncode(record)))
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&want)
	if err != nil {
		return err
	}
	return unstructured.SetNestedField(class.Object, spec[termsPath[1]], termsPath...)
}
