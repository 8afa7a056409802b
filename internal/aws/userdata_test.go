package aws_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestBootConfigDecodesUserData(t *testing.T) {
	const script, operation = "#!/bin/bash\nreboot\n", "DescribeLaunchTemplateVersions"
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, err := writer.Write([]byte(script))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	server := awstest.New(t)
	session, ref := server.Session(), api.LaunchTemplate{Name: "nodes"}

	for _, stored := range [][]byte{[]byte(script), zipped.Bytes()} {
		server.Respond(operation, "<launchTemplateVersionSet><item><launchTemplateData><imageId>ami-1</imageId>"+
			"<userData>"+base64.StdEncoding.EncodeToString(stored)+"</userData>"+
			"</launchTemplateData></item></launchTemplateVersionSet>")
		config, err := session.BootConfig(t.Context(), ref)
		require.NoError(t, err)
		require.Equal(t, aws.BootConfig{ImageID: "ami-1", UserData: script}, config)
	}

	server.Fail(operation, http.StatusBadRequest, "InvalidLaunchTemplateName.NotFoundException", "gone")
	config, err := session.BootConfig(t.Context(), ref)
	require.NoError(t, err)
	require.Zero(t, config)
}
