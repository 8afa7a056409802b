package cloud

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/eksflow/eksflow/internal/spec"
)

// Alias is how one of Karpenter's EC2NodeClasses selects images: FAMILY@latest, or FAMILY@RELEASE.
type Alias string

var knownAlias = regexp.MustCompile(`^(al2|al2023|bottlerocket|windows20\d\d)@([\w.-]+)$`)

// Known is false of an alias whose images eksflow cannot look up.
func (a Alias) Known() bool { return knownAlias.MatchString(string(a)) }

// Family is the part before the @.
func (a Alias) Family() string {
	family, _, _ := strings.Cut(string(a), "@")
	return family
}

// parameters lists where Karpenter looks for the alias's images of one minor, the commonest first.
func (a Alias) parameters(minor spec.Version) (names []string) {
	family, release, _ := strings.Cut(string(a), "@")
	eksImage := func(folder, name string) string {
		if name = fmt.Sprintf("%s-%s-%s", name, minor, release); release == "latest" {
			name = "recommended"
		}
		return fmt.Sprintf(optimized+"%s/%s/image_id", minor, folder, name)
	}
	switch family {
	case "al2":
		for _, variant := range []string{"", "-arm64", "-gpu"} {
			names = append(names, eksImage("amazon-linux-2"+variant, "amazon-eks"+variant+"-node"))
		}
	case "al2023":
		for _, variant := range []string{"x86_64/standard", "arm64/standard", "x86_64/nvidia", "x86_64/neuron", "arm64/nvidia"} {
			names = append(names, eksImage("amazon-linux-2023/"+variant, "amazon-eks-node-al2023-"+strings.ReplaceAll(variant, "/", "-")))
		}
	case "bottlerocket":
		for _, variant := range []string{"/x86_64", "/arm64", "-nvidia/x86_64", "-nvidia/arm64"} {
			names = append(names, fmt.Sprintf("/aws/service/bottlerocket/aws-k8s-%s%s/%s/image_id", minor, variant, strings.TrimLeft(release, "v")))
		}
	default:
		year := strings.TrimPrefix(family, "windows")
		names = append(names, fmt.Sprintf("/aws/service/ami-windows-latest/Windows_Server-%s-English-Core-EKS_Optimized-%s/image_id", year, minor))
	}
	return names
}

// HasImage says whether a known alias resolves for a minor. As for Karpenter, an image for one architecture is enough.
func (s *Session) HasImage(ctx context.Context, alias Alias, minor spec.Version) (bool, error) {
	client := ssm.NewFromConfig(s.config)
	for _, name := range alias.parameters(minor) {
		if _, err := client.GetParameter(ctx, &ssm.GetParameterInput{Name: &name}); !IsGone(err) {
			return err == nil, err
		}
	}
	return false, nil
}
