// A provisioner on HashiCorp's go-plugin that prints far more than a pipe holds. Its messages are all empty.
package main

import (
	"context"
	"fmt"
	"os"

	plugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

type noisy struct{ plugin.NetRPCUnsupportedPlugin }

func (noisy) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, nil
}

func (noisy) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	empty := func(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
		return &emptypb.Empty{}, nil
	}
	provision := func(any, grpc.ServerStream) error {
		for number := range 20000 {
			fmt.Println("line", number)
		}
		_, err := fmt.Fprintln(os.Stderr, "a complaint")
		return err
	}
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "tfplugin5.Provisioner",
		Methods:     []grpc.MethodDesc{{MethodName: "GetSchema", Handler: empty}, {MethodName: "ValidateProvisionerConfig", Handler: empty}},
		Streams:     []grpc.StreamDesc{{StreamName: "ProvisionResource", Handler: provision, ServerStreams: true}},
	}, nil)
	return nil
}

func main() {
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			MagicCookieKey:   "TF_PLUGIN_MAGIC_COOKIE",
			MagicCookieValue: "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
		},
		VersionedPlugins: map[int]plugin.PluginSet{5: {"provisioner": noisy{}}},
		GRPCServer:       plugin.DefaultGRPCServer,
	})
}
