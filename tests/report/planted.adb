--  Index_Words holds the peak, inside the standard containers; Forget_Widget leaks.
with Ada.Containers.Vectors;
with Ada.Strings.Unbounded; use Ada.Strings.Unbounded;

procedure Planted is
   package Word_Lists is new Ada.Containers.Vectors (Positive, Unbounded_String);
   type Widget is access String;

   Words  : Word_Lists.Vector;
   Escape : Widget with Volatile;

   procedure Index_Words with No_Inline;
   procedure Index_Words is
   begin
      for I in 1 .. 20_000 loop
         Words.Append (To_Unbounded_String (200));
      end loop;
   end Index_Words;

   procedure Forget_Widget with No_Inline;
   procedure Forget_Widget is
   begin
      Escape := new String (1 .. 300_000);
   end Forget_Widget;
begin
   Index_Words;
   Forget_Widget;
end Planted;
