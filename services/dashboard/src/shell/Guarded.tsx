import { Compass } from "lucide-react";
import { type ReactNode, Suspense } from "react";
import { ErrorBoundary, type FallbackProps } from "react-error-boundary";
import { useLocation } from "wouter";
import { LinkButton } from "../ui/Button";
import { Page } from "../ui/Page";
import { Empty, Failed, Loading } from "../ui/States";

/** A panel that breaks, or whose code cannot be fetched, costs only itself. */
export function Guarded({ children }: { children: ReactNode }) {
  const [path] = useLocation();
  return (
    <ErrorBoundary FallbackComponent={Broken} resetKeys={[path]}>
      <Suspense fallback={<Loading />}>{children}</Suspense>
    </ErrorBoundary>
  );
}

function Broken({ error }: FallbackProps) {
  // Only a reload fetches a script again, or the new one after an upgrade.
  return <Failed error={new Error(`This panel could not be shown. ${error}`)} retry={() => location.reload()} />;
}

export function NoSuchPage() {
  return (
    <Page title="Not found">
      <Empty icon={Compass} title="There is no page at this address">
        <LinkButton href="/overview">Go to the overview</LinkButton>
      </Empty>
    </Page>
  );
}
