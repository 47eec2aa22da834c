import { useEffect } from "react";
import { usePages } from "../../api/queries";

/** All of a server's tools, since they are searched in the page. */
export function useTools(name: string, workspace_id: string) {
  const query = usePages("ListMcpTools", { name, workspace_id, limit: 500 }, (page) => page.tools);
  const { hasNextPage, isFetching, isError, fetchNextPage } = query;
  useEffect(() => {
    if (hasNextPage && !isFetching && !isError) void fetchNextPage();
  }, [hasNextPage, isFetching, isError, fetchNextPage]);
  return query;
}
