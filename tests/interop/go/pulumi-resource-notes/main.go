// A provider on Pulumi's Go SDK. Its one resource is a note, kept as a file in the configured folder.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/pkg/v3/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil/rpcerror"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"
)

type notes struct {
	plugin.UnimplementedProvider
	host      *provider.HostClient
	folder    string
	cancelled chan struct{}
	cancel    sync.Once
}

func main() {
	err := provider.Main("notes", func(host *provider.HostClient) (rpc.ResourceProviderServer, error) {
		return plugin.NewProviderServer(&notes{host: host, cancelled: make(chan struct{})}), nil
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (p *notes) Handshake(context.Context, plugin.ProviderHandshakeRequest) (*plugin.ProviderHandshakeResponse, error) {
	return &plugin.ProviderHandshakeResponse{AcceptSecrets: true, AcceptResources: true}, nil
}

func (p *notes) Attach(address string) (err error) {
	p.host, err = provider.NewHostClient(address)
	return err
}

func (p *notes) GetPluginInfo(context.Context) (plugin.PluginInfo, error) {
	return plugin.PluginInfo{Version: &semver.Version{Major: 1, Minor: 4}}, nil
}

func (p *notes) SignalCancellation(context.Context) error {
	p.cancel.Do(func() { close(p.cancelled) })
	return nil
}

func (p *notes) DiffConfig(_ context.Context, req plugin.DiffConfigRequest) (plugin.DiffConfigResponse, error) {
	return compare(req.OldInputs, req.NewInputs, "folder"), nil
}

func (p *notes) Configure(_ context.Context, req plugin.ConfigureRequest) (plugin.ConfigureResponse, error) {
	if !req.Inputs.Get("folder").IsString() {
		key := &rpc.ConfigureErrorMissingKeys_MissingKey{Name: "notes:folder", Description: "where notes are kept"}
		missing := &rpc.ConfigureErrorMissingKeys{MissingKeys: []*rpc.ConfigureErrorMissingKeys_MissingKey{key}}
		return plugin.ConfigureResponse{}, rpcerror.WithDetails(rpcerror.New(codes.InvalidArgument, "not configured"), missing)
	}
	p.folder = req.Inputs.Get("folder").AsString()
	return plugin.ConfigureResponse{}, os.MkdirAll(p.folder, 0o700)
}

func (p *notes) Check(_ context.Context, req plugin.CheckRequest) (plugin.CheckResponse, error) {
	if req.NewInputs.Get("title").IsNull() {
		return plugin.CheckResponse{Failures: []plugin.CheckFailure{{Property: "title", Reason: "is required"}}}, nil
	}
	if req.NewInputs.Get("text").IsNull() {
		return plugin.CheckResponse{Properties: req.NewInputs.Set("text", property.New("blank"))}, nil
	}
	return plugin.CheckResponse{Properties: req.NewInputs}, nil
}

func (p *notes) Diff(_ context.Context, req plugin.DiffRequest) (plugin.DiffResponse, error) {
	return compare(req.OldOutputs, req.NewInputs, "title"), nil
}

// A change of the key `fixed` needs a replacement.
func compare(olds, news property.Map, fixed string) plugin.DiffResult {
	result := plugin.DiffResult{Changes: plugin.DiffNone, DetailedDiff: map[string]plugin.PropertyDiff{}}
	for key, kind := range map[string]plugin.DiffKind{"text": plugin.DiffUpdate, fixed: plugin.DiffUpdateReplace} {
		if !olds.Get(key).Equals(news.Get(key)) {
			result.Changes, result.DetailedDiff[key] = plugin.DiffSome, plugin.PropertyDiff{Kind: kind}
		}
	}
	return result
}

func (p *notes) write(inputs property.Map, preview bool) (property.Map, error) {
	if preview {
		return inputs.Set("length", property.New(property.Computed)), nil
	}
	text := inputs.Get("text").AsString()
	err := os.WriteFile(filepath.Join(p.folder, inputs.Get("title").AsString()), []byte(text), 0o600)
	// A test sets this to get a provider whose behaviour has changed.
	first, _ := strconv.Atoi(os.Getenv("NOTES_COUNT_FROM"))
	return inputs.Set("length", property.New(float64(first+len(text)))), err
}

// A note that is `slow` is written, and then fails when the provider is cancelled.
func (p *notes) Create(ctx context.Context, req plugin.CreateRequest) (plugin.CreateResponse, error) {
	id := req.Properties.Get("title").AsString()
	outputs, err := p.write(req.Properties, req.Preview)
	if err == nil {
		err = p.host.Log(ctx, diag.Info, req.URN, "wrote "+req.Properties.Get("text").AsString())
	}
	if err == nil && !req.Properties.Get("slow").IsNull() {
		<-p.cancelled
		state := &structpb.Struct{Fields: map[string]*structpb.Value{"title": structpb.NewStringValue(id)}}
		partial := &rpc.ErrorResourceInitFailed{Id: id, Properties: state, Reasons: []string{"cancelled before it was indexed"}}
		err = rpcerror.WithDetails(rpcerror.New(codes.Unknown, "not finished"), partial)
	}
	return plugin.CreateResponse{ID: resource.ID(id), Properties: outputs}, err
}

func (p *notes) Update(_ context.Context, req plugin.UpdateRequest) (plugin.UpdateResponse, error) {
	outputs, err := p.write(req.NewInputs, req.Preview)
	return plugin.UpdateResponse{Properties: outputs}, err
}

// It drops the secret mark, as careless providers do.
func (p *notes) Read(_ context.Context, req plugin.ReadRequest) (plugin.ReadResponse, error) {
	text, err := os.ReadFile(filepath.Join(p.folder, string(req.ID)))
	if errors.Is(err, os.ErrNotExist) {
		return plugin.ReadResponse{}, nil
	}
	inputs := property.NewMap(map[string]property.Value{"title": property.New(string(req.ID)), "text": property.New(string(text))})
	outputs := inputs.Set("length", property.New(float64(len(text))))
	return plugin.ReadResponse{ReadResult: plugin.ReadResult{ID: req.ID, Inputs: &inputs, Outputs: &outputs}}, err
}

func (p *notes) Delete(_ context.Context, req plugin.DeleteRequest) (plugin.DeleteResponse, error) {
	return plugin.DeleteResponse{}, os.RemoveAll(filepath.Join(p.folder, string(req.ID)))
}

// One note to a page.
func (p *notes) List(_ context.Context, req plugin.ListRequest) (*plugin.ListStream, error) {
	entries, err := os.ReadDir(p.folder)
	at, _ := strconv.Atoi(req.ContinuationToken)
	stream := &plugin.ListStream{Items: func(yield func(plugin.ListResult, error) bool) {
		if at < len(entries) {
			yield(plugin.ListResult{ID: resource.ID(entries[at].Name()), Name: "a note"}, nil)
		}
	}}
	if at+1 < len(entries) {
		stream.ContinuationToken = strconv.Itoa(at + 1)
	}
	return stream, err
}

// `echo` sends its arguments through the SDK's own decoder and encoder, `folder` gives the configuration, and
// `refuse` fails with details.
func (p *notes) Invoke(_ context.Context, req plugin.InvokeRequest) (plugin.InvokeResponse, error) {
	if req.Tok == "notes:index:folder" {
		return plugin.InvokeResponse{Properties: property.Map{}.Set("folder", property.New(p.folder))}, nil
	}
	if req.Tok == "notes:index:refuse" {
		problem := &rpc.InputPropertiesError_PropertyError{PropertyPath: "tags[0]", Reason: "is too long"}
		details := &rpc.InputPropertiesError{Errors: []*rpc.InputPropertiesError_PropertyError{problem}}
		wrapped := rpcerror.Wrap(codes.InvalidArgument, errors.New("the deeper cause"), "bad arguments")
		return plugin.InvokeResponse{}, rpcerror.WithDetails(wrapped, details)
	}
	return plugin.InvokeResponse{Properties: req.Args}, nil
}
