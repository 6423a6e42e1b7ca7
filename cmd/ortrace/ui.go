package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ortrace/ortrace/ui/web"
)

func newUICommand() *cobra.Command {
	var listen, sourceDir string
	var noOpen bool
	cmd := &cobra.Command{
		Use:   "ui [flags] TRACE",
		Short: "Show a trace's timeline and flame graph in a browser",
		Long:  "Serve a trace's timeline, with pprof's web UI under /pprof/, until Ctrl-C. The address, with the token that it needs, is printed on standard output.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			options := web.Options{Token: rand.Text()}
			if sourceDir != "" {
				root, err := os.OpenRoot(sourceDir)
				if err != nil {
					return fmt.Errorf("--source-dir: %w", err)
				}
				defer root.Close()
				options.Sources = root
			}
			tl, findings, err := loadTrace(args[0], false)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", listen)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			address := listener.Addr().(*net.TCPAddr)
			host, _, _ := net.SplitHostPort(listen)
			if host != "" && net.ParseIP(host) == nil && host != "localhost" || !address.IP.IsLoopback() {
				machine, _ := os.Hostname()
				options.Hosts = []string{host, machine}
			}
			if !address.IP.IsLoopback() {
				cmd.PrintErrln("ortrace: the connection is not encrypted: whoever can watch the network can read the trace and its source files")
			}
			host = address.IP.String()
			if address.IP.IsUnspecified() {
				host = "localhost"
			}
			url := "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port)) + "/?token=" + options.Token

			server := &http.Server{Handler: web.NewHandler(tl, findings, options), ReadHeaderTimeout: time.Minute}
			interrupted, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			go func() {
				<-interrupted.Done()
				_ = server.Close()
			}()
			fmt.Fprintln(cmd.OutOrStdout(), url)
			if !noOpen {
				launcher, err := writeLauncher(url)
				defer os.Remove(launcher)
				go func() {
					if err == nil {
						err = openBrowser(launcher)
					}
					if err != nil {
						cmd.PrintErrf("ortrace: open the address in a browser yourself (%v)\n", err)
					}
				}()
			}
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "serve on `ADDR`, a host and a port; port 0 is any free one")
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "print the address without opening a browser")
	cmd.Flags().StringVar(&sourceDir, "source-dir", "", "let pprof's source view read files under `DIR`")
	return cmd
}
