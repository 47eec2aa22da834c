// Where a rule holds: in all of a user's work, in a workspace, or in a session. A place is "" or one of their ids.
import type { ComponentProps } from "react";
import { useRead } from "../../api/queries";
import { Select } from "../../ui/Form";

export function usePlaces() {
  const workspaces = useRead("ListWorkspaces", { limit: 500 });
  const sessions = useRead("ListSessions", { limit: 20 });
  return {
    workspaces: workspaces.data?.workspaces ?? [],
    sessions: sessions.data?.sessions ?? [],
    /** The workspace that was used last. */
    usual: (sessions.data?.sessions[0] ?? workspaces.data?.workspaces[0])?.workspace_id ?? "",
    error: workspaces.error ?? sessions.error,
  };
}

export function placeFields(place: string) {
  return place.startsWith("ses_") ? { session_id: place } : { workspace_id: place };
}

export function PlaceSelect({ none, ...rest }: ComponentProps<"select"> & { none?: string; value: string }) {
  const { workspaces, sessions } = usePlaces();
  const ids = ["", ...workspaces.map((each) => each.workspace_id), ...sessions.map((each) => each.session_id)];
  return (
    <Select {...rest}>
      {none && <option value="">{none}</option>}
      {!ids.includes(rest.value) && <option>{rest.value}</option>}
      <optgroup label="Workspaces">
        {workspaces.map(({ workspace_id, name, path }) => (
          <option key={workspace_id} value={workspace_id} title={path}>
            {workspaces.some((other) => other.name === name && other.path !== path) ? path : name}
          </option>
        ))}
      </optgroup>
      <optgroup label="Recent sessions">
        {sessions.map(({ session_id, title }) => (
          <option key={session_id} value={session_id}>
            {title.slice(0, 60) || session_id}
          </option>
        ))}
      </optgroup>
    </Select>
  );
}
