// A provider on terraform-plugin-framework that has identities, a list, an action, a move and an ephemeral resource.
// Each room is a file in the configured directory, and the file "journal" there notes what the provider was asked.
//
// HOTEL_PROTOCOL=5 chooses that protocol, and HOTEL_IDENTITY=1 the newer version of a room's identity.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func main() {
	options := providerserver.ServeOpts{Address: "example.com/tests/hotel", ProtocolVersion: 6}
	if os.Getenv("HOTEL_PROTOCOL") == "5" {
		options.ProtocolVersion = 5
	}
	if err := providerserver.Serve(context.Background(), func() provider.Provider { return hotel{} }, options); err != nil {
		log.Fatal(err)
	}
}

var settings struct {
	Directory types.String `tfsdk:"directory"`
	Token     types.String `tfsdk:"token"`
}

func file(name string) string { return filepath.Join(settings.Directory.ValueString(), name) }

func note(format string, values ...any) {
	journal, err := os.OpenFile(file("journal"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	defer journal.Close()
	fmt.Fprintf(journal, format+"\n", values...)
}

type hotel struct{}

func (hotel) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "hotel"
}

func (hotel) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"directory": schema.StringAttribute{Required: true},
		"token":     schema.StringAttribute{Optional: true},
	}
}

// A token that starts with "key-" works only while the ephemeral key that has this value is open.
func (hotel) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	resp.Diagnostics.Append(req.Config.Get(ctx, &settings)...)
	if token := settings.Token.ValueString(); strings.HasPrefix(token, "key-") && !isOpen(token) {
		resp.Diagnostics.AddError("The key has been revoked", token)
	}
}

func (hotel) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (hotel) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return room{"hotel_room", "name"} },
		func() resource.Resource { return room{"hotel_suite", "title"} },
	}
}

func (hotel) ListResources(context.Context) []func() list.ListResource {
	return []func() list.ListResource{func() list.ListResource { return room{"hotel_room", "name"} }}
}

func (hotel) Actions(context.Context) []func() action.Action {
	return []func() action.Action{func() action.Action { return bell{} }}
}

func (hotel) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{func() ephemeral.EphemeralResource { return key{} }}
}
