package ec2api

import (
	"cmp"
	"encoding/xml"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/images"
)

type imageShape struct {
	ID           string    `xml:"imageId"`
	Name         string    `xml:"name"`
	State        string    `xml:"imageState"`
	Architecture string    `xml:"architecture"`
	Owner        string    `xml:"imageOwnerId"`
	OwnerAlias   string    `xml:"imageOwnerAlias,omitempty"`
	Public       bool      `xml:"isPublic"`
	Created      time.Time `xml:"creationDate"`
}

// describeImages serves the call if the sandbox knows every image, and otherwise forwards it to moto.
func describeImages(scope awsapi.Scope, ids []string, forward func() (awsapi.Reply, error)) (awsapi.Reply, error) {
	if len(ids) == 0 {
		return forward()
	}
	var out struct {
		XMLName xml.Name     `xml:"http://ec2.amazonaws.com/doc/2016-11-15/ DescribeImagesResponse"`
		Images  []imageShape `xml:"imagesSet>item"`
	}
	for _, id := range ids {
		image, ok := images.Find(id)
		if !ok || image.ID != id {
			return forward()
		}
		shape := imageShape{
			ID: id, Name: image.Name, State: "available", Architecture: image.Architecture,
			Owner: cmp.Or(image.Owner, scope.Account), Created: images.Published,
		}
		if image.Owner != "" {
			shape.OwnerAlias, shape.Public = "amazon", true
		}
		out.Images = append(out.Images, shape)
	}
	return awsapi.XML(out)
}
