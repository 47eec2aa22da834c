import { type FormEvent, useState } from "react";
import { useChange } from "../../api/queries";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Field, Input, Select } from "../../ui/Form";
import { words } from "../../ui/format";
import { ROLE_NAMES, ROLES, type RoleName } from "./roles";
import { Secret } from "./Secret";

export function AddUser({ onClose }: { onClose: () => void }) {
  const [role, setRole] = useState<RoleName>("member");
  const add = useChange("AddUser");
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const text = (name: string) => String(form.get(name)).trim();
    if (!add.isPending) add.mutate({ user: text("user"), role, display_name: text("shown"), email: text("email") });
  }
  if (add.data) {
    const { token, token_expires_at, user } = add.data;
    return <Secret token={token} expires={token_expires_at} user={user?.user} onClose={onClose} />;
  }
  return (
    <Dialog title="Add a user" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <p className="muted">They get a token. Someone who signs in through OIDC needs no adding.</p>
        <Field label="Name" hint="Small letters, digits, hyphens and underscores. It never changes.">
          <Input name="user" autoCapitalize="off" required data-autofocus />
        </Field>
        <Field label="Role" hint={ROLES[role]}>
          <Select value={role} onChange={({ target }) => setRole(target.value as RoleName)}>
            {ROLE_NAMES.map((name) => (
              <option key={name} value={name}>
                {words(name)}
              </option>
            ))}
          </Select>
        </Field>
        <Field label="Display name (optional)">
          <Input name="shown" />
        </Field>
        <Field label="Email (optional)">
          <Input name="email" type="email" />
        </Field>
        <FormEnd verb="Add" error={add.error} busy={add.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
